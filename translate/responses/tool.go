package responses

import (
	"cmp"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/rawjson"
)

// ToolType is the type of a declared tool.
type ToolType string

// The tools that the gateway offers to a model.
const (
	FunctionTool   ToolType = "function"
	CustomTool     ToolType = "custom"
	NamespaceTool  ToolType = "namespace"
	ToolSearchTool ToolType = "tool_search"
	ApplyPatchTool ToolType = "apply_patch"
	ShellTool      ToolType = "shell"
	LocalShellTool ToolType = "local_shell"
	// WebSearchTool stands for each of that tool's spellings.
	WebSearchTool ToolType = "web_search"
)

// Tool is a declared tool. Type says which fields are in use.
type Tool struct {
	Type        ToolType
	Name        string
	Description rawjson.Text
	Parameters  rawjson.Value
	Strict      *bool
	// Syntax and Grammar constrain a custom tool's input.
	Syntax  string
	Grammar rawjson.Text
	// Tools are the members of a namespace.
	Tools  []Tool
	Search *SearchOptions
	// Hosted marks a tool that only its vendor's servers can run.
	Hosted bool

	raw rawjson.Value // as sent, for all but functions
}

func readToolType(r *rawjson.Reader) ToolType {
	switch t := readKnown(r, FunctionTool); t {
	case "web_search_2025_08_26", "web_search_preview", "web_search_preview_2025_03_11":
		return WebSearchTool
	default:
		return t
	}
}

func (t ToolType) isHosted() bool {
	switch t {
	case "file_search", "code_interpreter", "image_generation", "mcp", "programmatic_tool_calling",
		"computer", "computer_use", "computer_use_preview",
		"x_search", "code_execution", "collections_search", "attachment_search", "document_search", "view_image", "view_x_video":
		return true
	}
	return false
}

func (t *Tool) read(r *rawjson.Reader) {
	var search SearchOptions
	var execution, environment string
	mark := r.Mark()
	r.Object(func(key []byte) {
		switch string(key) {
		case "type":
			t.Type = readToolType(r)
		case "name":
			t.Name = r.String()
		case "description":
			t.Description = r.Text()
		case "parameters":
			t.Parameters = r.ObjectValue()
		case "strict":
			t.Strict = new(r.Bool())
		case "format":
			t.readFormat(r)
		case "tools":
			t.Tools = rawjson.ReadArray(r, (*Tool).read)
		case "execution":
			execution = readKnown(r, "client")
		case "environment":
			environment = readStringOrMember(r, "type")
		default:
			search.ReadMember(r, key)
		}
	})
	r.Require("type", t.Type != "")
	switch t.Type {
	case FunctionTool, CustomTool, NamespaceTool:
		r.Require("name", t.Name != "")
	case WebSearchTool:
		t.Search = new(search)
	case ToolSearchTool:
		t.Hosted = execution != "client"
	case ShellTool:
		t.Hosted = environment != "" && environment != "local"
	case ApplyPatchTool, LocalShellTool, "":
	default:
		r.Forgive(mark)
		if t.Hosted = t.Type.isHosted(); !t.Hosted {
			r.Fail("type", "invalid_value", "tools of type %.64q are not supported", t.Type)
		}
	}
	if t.Type != FunctionTool && t.Type != NamespaceTool {
		t.raw = r.Reread(mark)
	}
}

func (t *Tool) readFormat(r *rawjson.Reader) {
	r.Object(func(key []byte) {
		switch string(key) {
		case "syntax":
			t.Syntax = r.String()
		case "definition":
			t.Grammar = r.Text()
		default:
			r.Skip()
		}
	})
}

// readStringOrMember reads a string, or one member of an object.
func readStringOrMember(r *rawjson.Reader, member string) (s string) {
	if r.Kind() != rawjson.Object {
		return r.String()
	}
	r.Object(func(key []byte) {
		if string(key) == member {
			s = r.String()
		} else {
			r.Skip()
		}
	})
	return s
}

// writeTools echoes the tools that the model is offered.
func writeTools(w *rawjson.Writer, tools []Tool) {
	w.Raw("[")
	for i := range tools {
		if !tools[i].Hosted {
			tools[i].write(w.Elem())
		}
	}
	w.Raw("]")
}

func (t *Tool) write(w *rawjson.Writer) {
	if t.raw != nil {
		w.Value(t.raw)
		return
	}
	w.Raw(`{"type":`).String(string(t.Type)).Key("name").String(t.Name)
	if t.Type == NamespaceTool {
		w.Key("description").Text(t.Description)
		writeTools(w.Key("tools"), t.Tools)
	} else {
		w.Key("description").TextOrNull(t.Description)
		w.Key("parameters").Value(t.Parameters)
		w.Key("strict").Bool(t.Strict != nil && *t.Strict)
	}
	w.Raw("}")
}

// ChoiceMode says whether the model may or must call a tool.
type ChoiceMode string

// The modes. An absent tool_choice has the empty mode, which acts as auto.
const (
	ChoiceAuto     ChoiceMode = "auto"
	ChoiceNone     ChoiceMode = "none"
	ChoiceRequired ChoiceMode = "required"
)

// ToolChoice is tool_choice in any of its forms.
type ToolChoice struct {
	Mode ChoiceMode
	// Tools narrows the choice: to the named tool, or to allowed_tools.
	Tools []ToolRef
	// Named tells one forced tool from a list of one.
	Named bool
}

// ToolRef points to a declared tool.
type ToolRef struct {
	Type            ToolType
	Name, Namespace string
}

func (c *ToolChoice) read(r *rawjson.Reader) {
	if r.Kind() != rawjson.Object {
		c.Mode = readOneOf(r, ChoiceAuto, ChoiceNone, ChoiceRequired)
		return
	}
	var named ToolRef
	r.Object(func(key []byte) {
		switch string(key) {
		case "mode":
			c.Mode = readOneOf(r, ChoiceAuto, ChoiceNone, ChoiceRequired)
		case "tools":
			c.Tools = rawjson.ReadArray(r, func(ref *ToolRef, r *rawjson.Reader) {
				r.Object(func(key []byte) { ref.readMember(r, key) })
				ref.validate(r)
			})
		default:
			named.readMember(r, key)
		}
	})
	if named.Type == "allowed_tools" {
		r.Require("tools", len(c.Tools) > 0)
		return
	}
	named.validate(r)
	*c = ToolChoice{Mode: ChoiceRequired, Tools: []ToolRef{named}, Named: true}
}

func (ref *ToolRef) readMember(r *rawjson.Reader, key []byte) {
	switch string(key) {
	case "type":
		ref.Type = readToolType(r)
	case "name":
		ref.Name = r.String()
	case "namespace":
		ref.Namespace = r.String()
	default:
		r.Skip()
	}
}

func (ref *ToolRef) validate(r *rawjson.Reader) {
	r.Require("type", ref.Type != "")
	r.Require("name", ref.Name != "" || ref.Type != FunctionTool && ref.Type != CustomTool)
}

func (ref *ToolRef) write(w *rawjson.Writer) {
	// The SDKs' typed choices know the search tool only by its older name.
	if ref.Type == WebSearchTool {
		w.Raw(`{"type":"web_search_preview"}`)
		return
	}
	w.Raw(`{"type":`).String(string(ref.Type))
	w.OptionalString("name", ref.Name).OptionalString("namespace", ref.Namespace).Raw("}")
}

func (c *ToolChoice) write(w *rawjson.Writer) {
	mode := string(cmp.Or(c.Mode, ChoiceAuto))
	switch {
	case c.Named:
		c.Tools[0].write(w)
	case c.Tools != nil:
		w.Raw(`{"type":"allowed_tools","mode":`).String(mode)
		rawjson.WriteArray(w.Key("tools"), c.Tools, (*ToolRef).write)
		w.Raw("}")
	default:
		w.String(mode)
	}
}
