package main

import (
	"context"
	"time"
)

// workload is one row of the benchmark.
type workload struct {
	name, about string
	clients     int
	request     func() request
	// reply is what the upstream answers.
	reply reply
	// config holds further lines for the responses_gateway block.
	config string
	// session is what each client repeats. By default it sends request once.
	session func(ctx context.Context, c *client, r request) error
	// baseline, if set, takes the place of request for reverse_proxy.
	baseline func() request
	// cpuTarget and memoryTarget are multiples of reverse_proxy. Zero is none.
	cpuTarget, memoryTarget float64
}

var workloads = []workload{
	{
		name: "small", about: "one line in, 20 tokens out, no stream", clients: 16,
		request: oneLine(false), reply: reply{tokens: 20}, cpuTarget: 1.0,
	},
	{
		name: "stream", about: "500 tokens as fast as they come", clients: 16,
		request: oneLine(true), reply: reply{tokens: 500}, cpuTarget: 0.9,
	},
	{
		name: "agent", about: "250 KB with 16 tools and 60 tool turns, 100 tokens streamed", clients: 8,
		request: agentTurn(60), reply: reply{tokens: 100}, cpuTarget: 1.5,
	},
	{
		name: "huge", about: "2.3 MB with 600 tool turns, 100 tokens streamed", clients: 2,
		request: agentTurn(600), reply: reply{tokens: 100}, cpuTarget: 2.8,
	},
	{
		name: "paced", about: "85 KB requests, 100 tokens at 25 a second", clients: 300,
		request: agentTurn(16), reply: reply{tokens: 100, pace: time.Second / 25}, cpuTarget: 1.2, memoryTarget: 1.5,
	},
	{
		name: "chain", about: "100 stored turns of 3 KB, against the proxy's agent figure", clients: 8,
		request: storedTurn, reply: reply{tokens: 100}, session: chain(100), baseline: agentTurn(60), cpuTarget: 0.7,
	},
}

// chain continues a stored response for a number of turns.
func chain(turns int) func(context.Context, *client, request) error {
	return func(ctx context.Context, c *client, r request) (err error) {
		for range turns {
			if err = c.send(ctx, encode(r)); err != nil {
				return err
			}
			if r.PreviousID, err = c.responseID(); err != nil {
				return err
			}
		}
		return nil
	}
}
