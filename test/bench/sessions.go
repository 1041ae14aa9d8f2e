package main

import (
	"bytes"
	"context"
	"net/http"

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
		defer conn.CloseNow() //nolint:errcheck // the turns are over
		conn.SetReadLimit(-1)
		r.Type, r.Stream = "response.create", false
		for range turns {
			if err := c.exchange(ctx, conn, encode(r)); err != nil {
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

// exchange is send for a socket.
func (c *client) exchange(ctx context.Context, conn *websocket.Conn, frame []byte) error {
	c.begin()
	err := conn.Write(ctx, websocket.MessageText, frame)
	for ended := false; err == nil && !ended; {
		if _, frame, err = conn.Read(ctx); err == nil {
			_, _ = c.Write(frame)
		}
		for _, ending := range []string{"response.completed", "response.incomplete", "response.failed", "error"} {
			ended = ended || bytes.Contains(frame, []byte(`"type":"`+ending+`"`))
		}
	}
	if err != nil {
		return err
	}
	return c.finish(http.StatusOK)
}
