// Package neterr picks out what may be logged of a failed HTTP call.
package neterr

import (
	"crypto/tls"
	"errors"
	"net"
)

// Safe returns the cause in err that cannot quote the URL or the peer's bytes, or nil.
func Safe(err error) error {
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return network
	}
	if certificate, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return certificate
	}
	return nil
}
