package translate

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/chat"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/rawjson"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/responses"
)

// maxNameLength is the longest function name that every upstream takes.
const maxNameLength = 64

// toolKey is a tool as the client names it. A typed tool's name is its type, and
// a hosted function's is its action.
type toolKey struct {
	namespace, name string
	hosted          bool
}

// tool is one function that the model is offered.
type tool struct {
	toolKey
	// callType is the item that a call to the function becomes.
	callType responses.ItemType
	function chat.Function
}

// toolbox maps tool names both ways for one request.
type toolbox struct {
	tools  []*tool
	byKey  map[toolKey]*tool
	byName map[string]*tool
	// byAlias is made when it is first needed. An ambiguous alias maps to nil.
	byAlias map[string]*tool

	canSearch bool
	search    *responses.SearchOptions
	dropped   []DroppedTool
}

// DroppedTool is the first declared tool of a type that the gateway cannot run.
type DroppedTool struct {
	Type responses.ToolType
	// Param is its place in the request.
	Param string
}

// declare adds tools, which stand at param in the request.
func (b *toolbox) declare(tools []responses.Tool, namespace *responses.Tool, param string) {
	b.expect(len(tools))
	for i := range tools {
		t := &tools[i]
		switch {
		case t.Hosted || t.Type == responses.WebSearchTool && !b.canSearch:
			if !b.hasDropped(t.Type) {
				b.dropped = append(b.dropped, DroppedTool{t.Type, fmt.Sprintf("%s[%d].type", param, i)})
			}
		case t.Type == responses.WebSearchTool:
			b.search = cmp.Or(b.search, t.Search)
		case t.Type == responses.NamespaceTool:
			b.declare(t.Tools, t, fmt.Sprintf("%s[%d].tools", param, i))
		default:
			added := asFunction(t)
			if namespace != nil {
				added.namespace = namespace.Name
				// Said once, since an MCP server's can run to pages.
				if i == 0 && len(namespace.Description) > 0 {
					added.function.Description = slices.Concat(namespace.Description, paragraph, added.function.Description)
				}
			}
			b.add(added)
		}
	}
}

// expect makes the tables, with room for n tools.
func (b *toolbox) expect(n int) {
	if b.byKey == nil && n > 0 {
		b.tools, b.byKey, b.byName = make([]*tool, 0, n), make(map[toolKey]*tool, n), make(map[string]*tool, n)
	}
}

// add keeps the first declaration of a tool: a tool search may find it again.
func (b *toolbox) add(t *tool) {
	if b.byKey[t.toolKey] != nil {
		return
	}
	b.expect(1)
	t.function.Name = b.freeName(t.toolKey)
	b.tools, b.byKey[t.toolKey], b.byName[t.function.Name] = append(b.tools, t), t, t
}

// nameOf is the upstream's name for a tool, declared or only called in the past.
// It depends on nothing that changes between turns.
func (b *toolbox) nameOf(key toolKey) string {
	if t := b.byKey[key]; t != nil {
		return t.function.Name
	}
	return b.freeName(key)
}

// freeName makes a legal name that no declared tool has.
func (b *toolbox) freeName(key toolKey) string {
	name := key.name
	switch {
	case key.hosted && key.name == responses.ActionSearch:
		name = "web_search"
	case key.namespace != "" && key.namespace != "functions": // Codex's prompt leaves that one out
		name = strings.TrimSuffix(key.namespace, "__") + "__" + name
	}
	if key.hosted && b.byName[name] != nil {
		name = "hosted_" + name
	}
	legal := strings.Map(legalInName, name)
	if legal == name && len(name) <= maxNameLength && b.byName[name] == nil {
		return name
	}
	digest := shortHash(key.namespace+"\x00"+key.name, 8)
	return legal[:min(len(legal), maxNameLength-len(digest)-1)] + "_" + digest
}

// find returns the tool that the model called, or nil. Models also write a
// namespaced tool's bare or dotted name, which stands if only one tool fits.
func (b *toolbox) find(name string) *tool {
	if t := b.byName[name]; t != nil {
		return t
	}
	if b.byAlias == nil {
		b.byAlias = map[string]*tool{}
		for _, t := range b.tools {
			for _, alias := range []string{t.name, t.namespace + "." + t.name} {
				if _, taken := b.byAlias[alias]; taken && !t.hosted {
					b.byAlias[alias] = nil
				} else if !t.hosted {
					b.byAlias[alias] = t
				}
			}
		}
	}
	return b.byAlias[name]
}

func (b *toolbox) hasDropped(toolType responses.ToolType) bool {
	return slices.ContainsFunc(b.dropped, func(d DroppedTool) bool { return d.Type == toolType })
}

func legalInName(r rune) rune {
	if r == '-' || r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' {
		return r
	}
	return '_'
}

func shortHash(s string, length int) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:])[:length]
}

var paragraph = rawjson.Text(`\n\n`)
