package websearch

import (
	"crypto/sha256"
	"fmt"
	"sync"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/responses"
)

const recentGeneration = 8192

// recentSources remembers what [Commands] found, since Codex sends no earlier
// results along with a request to open one. It holds the latest one to two
// generations of URLs; a model whose URL is gone has to search again.
type recentSources struct {
	mu           sync.Mutex
	newer, older map[recentKey]string
}

type conversationID [sha256.Size]byte

type recentKey struct {
	conversation conversationID
	page         pageKey
}

func conversationOf(owner, id string) conversationID {
	return sha256.Sum256(fmt.Appendf(nil, "%q%s", owner, id))
}

func (r *recentSources) add(conversation conversationID, sources []responses.Source) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, source := range sources {
		if r.newer == nil || len(r.newer) == recentGeneration {
			r.newer, r.older = make(map[recentKey]string), r.newer
		}
		if address, ok := parseLink(source.URL); ok {
			r.newer[recentKey{conversation, keyOf(address)}] = source.URL
		}
	}
}

// find returns the source that link points to, or none.
func (r *recentSources) find(conversation conversationID, link string) []responses.Source {
	address, ok := parseLink(link)
	if !ok {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, generation := range []map[recentKey]string{r.newer, r.older} {
		if url, ok := generation[recentKey{conversation, keyOf(address)}]; ok {
			return []responses.Source{{URL: url}}
		}
	}
	return nil
}
