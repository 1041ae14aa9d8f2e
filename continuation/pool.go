package continuation

import (
	"io"
	"sync"
)

// pool shares values between the configs that overlap during a reload.
type pool[K comparable, V io.Closer] struct {
	mu     sync.Mutex
	values map[K]V
	users  map[K]int
}

func (p *pool[K, V]) acquire(key K, create func() (V, error)) (V, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.values == nil {
		p.values, p.users = map[K]V{}, map[K]int{}
	}
	if p.users[key] == 0 {
		value, err := create()
		if err != nil {
			return value, err
		}
		p.values[key] = value
	}
	p.users[key]++
	return p.values[key], nil
}

// release closes the value when its last user is done with it.
func (p *pool[K, V]) release(key K) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.users[key]--; p.users[key] > 0 {
		return nil
	}
	value := p.values[key]
	delete(p.values, key)
	delete(p.users, key)
	return value.Close()
}
