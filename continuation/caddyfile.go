package continuation

import (
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/internal/amount"
)

// UnmarshalCaddyfile reads this syntax:
//
//	store memory {
//		ttl         <duration>
//		max_entries <number>
//		max_size    <size>
//	}
func (m *Memory) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	return m.unmarshal(d, nil, func() error {
		if d.Val() != "max_entries" {
			return unknownOption(d)
		}
		entries, err := amount.Count(d)
		m.MaxEntries = int(entries)
		return err
	})
}

// UnmarshalCaddyfile reads this syntax:
//
//	store disk <dir> {
//		ttl      <duration>
//		max_size <size>
//	}
func (s *Disk) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	return s.unmarshal(d, &s.Dir, func() error { return unknownOption(d) })
}

// UnmarshalCaddyfile reads this syntax:
//
//	store redis <url> {
//		ttl               <duration>
//		max_size          <size>
//		timeout           <duration>
//		password          <password>
//		cluster           [<host:port>...]
//		sentinel          <master> [<host:port>...]
//		sentinel_password <password>
//		tls_trust_pool    <module> ...
//		tls_client_auth   <cert_file> <key_file>
//		tls_server_name   <name>
//	}
func (r *Redis) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	err := r.unmarshal(d, &r.URL, func() error {
		switch d.Val() {
		case "timeout":
			return readDuration(d, &r.Timeout, "3s")
		case "password":
			return readArgs(d, &r.Password)
		case "cluster":
			r.Cluster, r.Nodes = true, d.RemainingArgs()
		case "sentinel":
			if !d.Args(&r.Sentinel) {
				return d.ArgErr()
			}
			r.Nodes = d.RemainingArgs()
		case "sentinel_password":
			return readArgs(d, &r.SentinelPassword)
		case "tls_trust_pool":
			return r.readTrustPool(d)
		case "tls_client_auth":
			return readArgs(d, &r.tls().ClientCertificateFile, &r.tls().ClientCertificateKeyFile)
		case "tls_server_name":
			return readArgs(d, &r.tls().ServerName)
		default:
			return unknownOption(d)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err = r.Validate(); err == nil && !strings.Contains(r.URL, "{") {
		_, err = parseRedisURL(r.URL)
	}
	if err != nil {
		return d.WrapErr(err)
	}
	return nil
}

func (r *Redis) tls() *reverseproxy.TLSConfig {
	if r.TLS == nil {
		r.TLS = new(reverseproxy.TLSConfig)
	}
	return r.TLS
}

func (r *Redis) readTrustPool(d *caddyfile.Dispenser) error {
	if !d.NextArg() {
		return d.ArgErr()
	}
	name := d.Val()
	pool, err := caddyfile.UnmarshalModule(d, "tls.ca_pool.source."+name)
	if err != nil {
		return err
	}
	r.tls().CARaw = caddyconfig.JSONModuleObject(pool, "provider", name, nil)
	return nil
}

// unmarshal reads a store's argument, if it takes one, and its block. It leaves
// the options that not all stores have to option.
func (r *Retention) unmarshal(d *caddyfile.Dispenser, argument *string, option func() error) error {
	d.Next() // the store's name
	if argument != nil && !d.Args(argument) || d.NextArg() {
		return d.ArgErr()
	}
	for d.NextBlock(0) {
		var err error
		switch d.Val() {
		case "ttl":
			err = readDuration(d, &r.TTL, "30m or 7d")
		case "max_size":
			r.MaxSize, err = amount.Size(d)
		default:
			err = option()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func unknownOption(d *caddyfile.Dispenser) error {
	return d.Errf("this store has no option %q", d.Val())
}

func readArgs(d *caddyfile.Dispenser, targets ...*string) error {
	if !d.AllArgs(targets...) {
		return d.ArgErr()
	}
	return nil
}

func readDuration(d *caddyfile.Dispenser, target *caddy.Duration, example string) error {
	name, text := d.Val(), ""
	if err := readArgs(d, &text); err != nil {
		return err
	}
	value, err := caddy.ParseDuration(text)
	if err != nil || value <= 0 {
		return d.Errf("%s must be above zero, such as %s; got %q", name, example, text)
	}
	*target = caddy.Duration(value)
	return nil
}

// Interface guards
var (
	_ caddyfile.Unmarshaler = (*Memory)(nil)
	_ caddyfile.Unmarshaler = (*Disk)(nil)
	_ caddyfile.Unmarshaler = (*Redis)(nil)
)
