package translate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/rawjson"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/responses"
)

// choice is tool_choice, resolved against the declared tools.
type choice struct {
	mode responses.ChoiceMode
	// allowed is the tools that may be called. Nil allows any.
	allowed map[*tool]bool
	// forced is the tool that the client named.
	forced *tool
}

func (b *toolbox) resolve(c responses.ToolChoice) (choice, error) {
	resolved := choice{mode: c.Mode}
	if c.Tools != nil {
		resolved.allowed = map[*tool]bool{}
	}
	for i, ref := range c.Tools {
		matches := b.matching(ref)
		dropped := len(matches) == 0 && slices.ContainsFunc(b.dropped, func(d DroppedTool) bool { return d.Type == ref.Type })
		switch {
		case c.Named && dropped:
			return resolved, responses.Invalid("tool_choice", "unsupported_tool", "this server cannot run %s", ref.Type)
		case c.Named && len(matches) == 0:
			return resolved, responses.Invalid("tool_choice", "invalid_value", "it names a tool that is not in 'tools'")
		case c.Named:
			resolved.forced, matches = matches[0], matches[:1]
		case len(matches) == 0 && !dropped:
			return resolved, responses.Invalid(fmt.Sprintf("tool_choice.tools[%d]", i), "invalid_value", "it names a tool that is not in 'tools'")
		}
		for _, t := range matches {
			resolved.allowed[t] = true
		}
	}
	if c.Mode == responses.ChoiceRequired && !slices.ContainsFunc(b.tools, resolved.offers) {
		return resolved, responses.Invalid("tool_choice", "invalid_value", "it requires a call, but no tool is declared that this server can offer")
	}
	return resolved, nil
}

func (b *toolbox) matching(ref responses.ToolRef) []*tool {
	key := toolKey{namespace: ref.Namespace, name: cmp.Or(ref.Name, string(ref.Type))}
	switch ref.Type {
	case responses.WebSearchTool:
		return slices.DeleteFunc(slices.Clone(b.tools), func(t *tool) bool { return !t.hosted })
	case responses.NamespaceTool:
		return slices.DeleteFunc(slices.Clone(b.tools), func(t *tool) bool { return t.namespace != ref.Name })
	}
	t := b.byKey[key]
	if t == nil && ref.Namespace == "" {
		t = b.find(key.name)
	}
	if t == nil || t.hosted {
		return nil
	}
	return []*tool{t}
}

// offers reports whether t is declared upstream. Chat servers have no
// allowed_tools, so the others are left out. A forced choice leaves all in,
// which keeps the prompt's prefix.
func (c choice) offers(t *tool) bool { return c.allowed == nil || c.forced != nil || c.allowed[t] }

// permits reports whether the model may call t, which is nil if undeclared.
func (c choice) permits(t *tool) bool {
	return c.mode != responses.ChoiceNone && (c.allowed == nil || c.allowed[t])
}

// afterSearch is the choice for later rounds: a call has been made.
func (c choice) afterSearch() choice {
	switch {
	case c.forced != nil:
		return choice{mode: responses.ChoiceAuto}
	case c.mode == responses.ChoiceRequired:
		c.mode = responses.ChoiceAuto
	}
	return c
}

func (c choice) value() rawjson.Value {
	var w rawjson.Writer
	if c.forced != nil {
		w.Raw(`{"type":"function","function":{"name":`).String(c.forced.function.Name).Raw("}}")
	} else if c.mode != "" {
		w.String(string(c.mode))
	}
	return w.Buf
}
