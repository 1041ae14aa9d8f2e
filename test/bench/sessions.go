package main

import (
	"bytes"
	"context"
	"net/http"
	"slices"

	"github.com/coder/websocket"
)

// chain continues a stored response for a number of turns.
func chain(turns int) func(context.Context, *client, request) error {
	return func(ctx context.Context, c *client, r request) error { return storeTurns(turns)(ctx, c, &r) }
}

// storeTurns leaves the request continuing a chain of that many turns.
func storeTurns(turns int) func(context.Context, *client, *request) error {
	return func(ctx context.Context, c *client, r *request) (err error) {
		for range turns {
			if err = c.send(ctx, encode(r)); err != nil {
				return err
			}
			if r.PreviousID, err = c.member("id"); err != nil {
				return err
			}
		}
		return nil
	}
}

// sealEachTurn puts reasoning that the gateway sealed before each of the model's turns.
func sealEachTurn(ctx context.Context, c *client, r *request) error {
	if err := c.send(ctx, encode(r)); err != nil {
		return err
	}
	sealed, err := c.member("encrypted_content")
	var input []item
	for _, it := range r.Input {
		if it.Role == "assistant" {
			input = append(input, item{Type: "reasoning", Summary: []part{}, Encrypted: sealed})
		}
		input = append(input, it)
	}
	r.Input = input
	return err
}

// socketTurns sends the request on a WebSocket, and then only what is new.
func socketTurns(turns int) func(context.Context, *client, request) error {
	return func(ctx context.Context, c *client, r request) error {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		header := http.Header{"Authorization": {"Bearer " + c.target.key}}
		conn, _, err := websocket.Dial(ctx, c.target.url+"/responses", &websocket.DialOptions{HTTPClient: c.http, HTTPHeader: header})
		if err != nil {
			return err
		}
		context.AfterFunc(ctx, func() { _ = conn.CloseNow() })
		conn.SetReadLimit(-1)
		r.Type, r.Stream = "response.create", false
		for range turns {
			if err := c.exchange(conn, encode(r)); err != nil {
				return err
			}
			if r.PreviousID, err = c.member("id"); err != nil {
				return err
			}
			r.Input = oneLine(false)().Input
		}
		return nil
	}
}

func isEnding(frame []byte) bool {
	return !bytes.Contains(frame, []byte(`.delta"`)) && slices.ContainsFunc(endings, func(e []byte) bool { return bytes.Contains(frame, e) })
}

var endings = [][]byte{[]byte(`"response.completed"`), []byte(`"response.incomplete"`), []byte(`"response.failed"`), []byte(`"type":"error"`)}

// exchange is send for a socket. It spends little on a delta, as send does, or the
// load would hold the upstream back on their core.
func (c *client) exchange(conn *websocket.Conn, request []byte) error {
	c.begin()
	if err := conn.Write(context.Background(), websocket.MessageText, request); err != nil {
		return err
	}
	for frame := new(bytes.Buffer); ; frame.Reset() {
		_, message, err := conn.Reader(context.Background())
		if err != nil {
			return err
		}
		if _, err := frame.ReadFrom(message); err != nil {
			return err
		}
		_, _ = c.Write(frame.Bytes())
		if isEnding(frame.Bytes()) {
			return c.finish(http.StatusOK)
		}
	}
}
