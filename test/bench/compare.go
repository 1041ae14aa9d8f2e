package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
)

type bench struct {
	options
	core     int
	fake     *fakeUpstream
	progress io.Writer
}

// compare measures one workload, on new servers so that no earlier workload's
// heap counts.
func (b *bench) compare(ctx context.Context, w workload) (result, error) {
	b.fake.script.Store(w.reply.script())
	proxy, err := startCaddy(b.core, "proxy", fmt.Sprintf(proxySite, b.fake.address))
	if err != nil {
		return result{}, err
	}
	defer proxy.stop()
	proxy.chat = true
	gateway, err := startCaddy(b.core, "gateway", fmt.Sprintf(gatewaySite, benchKey, b.fake.address, w.config))
	if err != nil {
		return result{}, err
	}
	defer gateway.stop()

	chatBody, err := b.equivalent(ctx, w, gateway.target)
	if err != nil {
		return result{}, err
	}
	loads := []*load{newLoad(w, proxy.target, chatBody), b.responsesLoad(w, gateway.target)}
	if b.other.url != "" {
		loads = append(loads, b.responsesLoad(w, b.other))
	}
	measured, err := b.alternate(ctx, loads)
	if err == nil && b.profileDir != "" {
		err = b.profile(ctx, gateway, loads[1])
	}
	return result{w, measured}, err
}

const (
	proxySite   = "reverse_proxy %s {\ntransport http {\nkeepalive_idle_conns_per_host 1024\n}\n}"
	gatewaySite = "responses_auth {\nbench %s\n}\nresponses_gateway {\nupstream http://%s/v1\n%s\n}"
)

func (b *bench) build(build func() request) request {
	r := build()
	r.Model = b.model
	return r
}

func (b *bench) responsesLoad(w workload, t target) *load {
	r := b.build(w.request)
	l := newLoad(w, t, encode(r))
	if w.session != nil {
		l.session = func(ctx context.Context, c *client) error { return w.session(ctx, c, r) }
	}
	return l
}

// equivalent returns the chat request that the gateway makes of the workload.
func (b *bench) equivalent(ctx context.Context, w workload, gateway target) ([]byte, error) {
	if w.baseline != nil {
		w.request = w.baseline
	}
	w.clients = 1
	body := encode(b.build(w.request))
	b.fake.captured.Store(nil)
	if _, err := newLoad(w, gateway, body).run(ctx, 0, 1); err != nil {
		return nil, err
	}
	chatBody := b.fake.captured.Load()
	if chatBody == nil {
		return nil, errors.New("the gateway answered without the upstream")
	}
	fmt.Fprintf(b.progress, "%s: %s (the proxy's request is %d bytes, made from %d)\n", w.name, w.about, len(*chatBody), len(body))
	return *chatBody, nil
}

// alternate gives each load a turn in each round, so that a busy spell on the
// machine falls on all alike.
func (b *bench) alternate(ctx context.Context, loads []*load) ([]series, error) {
	measured := make([]series, len(loads))
	for _, l := range loads {
		if _, err := l.run(ctx, b.duration/4, b.maxRequests); err != nil {
			return nil, fmt.Errorf("warming up: %w", err)
		}
	}
	for round := range b.rounds {
		fmt.Fprintf(b.progress, "  round %d/%d", round+1, b.rounds)
		for i, l := range loads {
			s, err := l.run(ctx, b.duration, b.maxRequests)
			if err != nil {
				return nil, err
			}
			measured[i] = append(measured[i], s)
			fmt.Fprintf(b.progress, "  %s %s (%d requests)", l.target.name, milliseconds(s.cpu), s.requests)
		}
		fmt.Fprintln(b.progress)
	}
	return measured, nil
}

// profile takes a run of its own, since profiling costs CPU.
func (b *bench) profile(ctx context.Context, gateway *caddy, l *load) error {
	length := max(b.duration.Round(time.Second), time.Second)
	path := filepath.Join(b.profileDir, l.workload.name+".pprof")
	if err := os.MkdirAll(b.profileDir, 0o750); err != nil {
		return err
	}
	var group errgroup.Group
	group.Go(func() error {
		_, err := l.run(ctx, length, b.maxRequests)
		return err
	})
	group.Go(func() error {
		resp, err := gateway.admin().Get(fmt.Sprintf("http://127.0.0.1/debug/pprof/profile?seconds=%.0f", length.Seconds()))
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		data, err := io.ReadAll(resp.Body)
		if err != nil || resp.StatusCode != http.StatusOK {
			return errors.Join(fmt.Errorf("profiling: status %d", resp.StatusCode), err)
		}
		fmt.Fprintf(b.progress, "  profile: go tool pprof -top %s\n", path)
		return os.WriteFile(path, data, 0o600)
	})
	return group.Wait()
}
