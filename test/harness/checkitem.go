package harness

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// itemState is what a client knows of one item from its events.
type itemState struct {
	item    Item // as added, then as done
	done    bool
	parts   []*span
	payload span // a call's arguments or input
}

// span is text that arrives as deltas and is then stated whole.
type span struct {
	partType    string
	text        strings.Builder
	annotations []Annotation
	stated      bool
	closed      bool
}

// families gives, for each group of events, the type of item that it belongs
// to, and the type of part if it has text.
var families = map[string]struct{ item, part string }{
	"content_part":            {item: "message"},
	"output_text":             {item: "message", part: "output_text"},
	"refusal":                 {item: "message", part: "refusal"},
	"reasoning_summary_part":  {item: "reasoning"},
	"reasoning_summary_text":  {item: "reasoning", part: "summary_text"},
	"function_call_arguments": {item: "function_call"},
	"custom_tool_call_input":  {item: "custom_tool_call"},
	"web_search_call":         {item: "web_search_call"},
}

func (s *itemState) add(event Event) error {
	if event.is("output_item.done") {
		return s.finish(event.Item)
	}
	name, step, _ := strings.Cut(strings.TrimPrefix(event.Type, "response."), ".")
	family := families[name]
	index := event.ContentIndex + event.SummaryIndex
	switch {
	case event.ItemID != s.item.ID || family.item != s.item.Type:
		return fmt.Errorf("item %d is the %s %s", event.OutputIndex, s.item.Type, s.item.ID)
	case family.item == "web_search_call":
		return nil
	case s.item.CallID != "":
		return s.payload.add(step, event)
	case step == "added":
		return s.addPart(index, event.Part)
	case index >= len(s.parts) || s.parts[index].closed:
		return fmt.Errorf("part %d is not open", index)
	case family.part == "":
		s.parts[index].closed = true
		return s.parts[index].matches(event.Part)
	case family.part != s.parts[index].partType:
		return fmt.Errorf("part %d is %s", index, s.parts[index].partType)
	}
	return s.parts[index].add(step, event)
}

func (s *itemState) addPart(index int, part Part) error {
	count := len(s.parts)
	s.parts = append(s.parts, &span{partType: part.Type})
	return errors.Join(
		require(index == count, "want part index %d", count),
		require(count == 0 || s.parts[count-1].closed, "the previous part is still open"),
		require(part.Text+part.Refusal == "", "a new part must be empty"),
	)
}

func (s *itemState) finish(item Item) error {
	added := s.item
	s.item, s.done = item, true
	parts := slices.Concat(item.Summary, item.Content)
	if len(parts) != len(s.parts) {
		return fmt.Errorf("the item has %d parts, but %d were streamed", len(parts), len(s.parts))
	}
	streamsPayload := item.Type == "function_call" || item.Type == "custom_tool_call"
	faults := []error{
		require(item.identity() == added.identity(), "the item was added as %q", added.identity()),
		require(item.Status != "in_progress" && item.Status != "searching", "a done item is %s", item.Status),
		require(!streamsPayload || s.payload.stated, "the call's own done event is missing"),
		require(item.payload() == s.payload.text.String(), "the call differs from its deltas"),
	}
	for i, part := range s.parts {
		faults = append(faults, require(part.closed, "part %d was never done", i), part.matches(parts[i]))
	}
	return errors.Join(faults...)
}

func (s *itemState) streamedText() string {
	var text strings.Builder
	for _, part := range s.parts {
		if part.partType != "refusal" {
			text.WriteString(part.text.String())
		}
	}
	return text.String()
}

func (s *span) add(step string, event Event) error {
	if s.stated {
		return errors.New("the text was already done")
	}
	switch step {
	case "delta":
		s.text.WriteString(event.Delta)
		return nil
	case "annotation.added":
		s.annotations = append(s.annotations, event.Annotation)
		return require(event.AnnotationIndex == len(s.annotations)-1, "want annotation_index %d", len(s.annotations)-1)
	}
	s.stated = true
	whole := event.Text + event.Refusal + event.Arguments + event.Input
	return require(whole == s.text.String(), "the deltas gave %q", clip(s.text.String()))
}

func (s *span) matches(part Part) error {
	return errors.Join(
		require(s.stated, "the text's own done event is missing"),
		require(part.Type == s.partType && part.Text+part.Refusal == s.text.String(), "the part differs from its deltas"),
		require(slices.Equal(part.Annotations, s.annotations), "the annotations differ from their events"),
	)
}

// identity is what must not change between an item's added and done events.
func (i Item) identity() [7]string {
	identity := [7]string{i.Type, i.ID, i.CallID, i.Name, i.Namespace}
	if i.Type == "web_search_call" {
		identity[5], identity[6] = i.Action.Type, i.Action.Query
	}
	return identity
}

// payload is the part of a call that is streamed.
func (i Item) payload() string {
	if i.Type == "function_call" {
		return string(i.Arguments)
	}
	return i.Input
}
