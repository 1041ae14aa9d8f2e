// Package guard keeps a panic from ending the process, which serves other sites.
package guard

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// Run turns a panic in f into an error that is safe to log.
func Run(f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			if _, ok := value.(runtime.Error); !ok {
				value = fmt.Sprintf("%T", value) // which might hold content
			}
			err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
		}
	}()
	return f()
}
