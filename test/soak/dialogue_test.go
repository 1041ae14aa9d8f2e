package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

// delivery is how a response reaches its client.
type delivery string

const (
	plain    delivery = "plain"
	streamed delivery = "stream"
	onSocket delivery = "socket"
	followed delivery = "background stream"
	polled   delivery = "background poll"
)

// linkage is how a turn gets the context of those before it.
type linkage string

const (
	byReplay       linkage = "replay"
	byPreviousID   linkage = "previous_response_id"
	byReference    linkage = "item_reference"
	byConversation linkage = "conversation"
)

// dialogue is a few turns of one user, of which one may meet a mishap.
type dialogue struct {
	client
	random *rand.Rand
	name   string

	model    string
	delivery delivery
	linkage  linkage
	stores   bool
	turns    int
	mishap   mishap
	// mishapAt is the turn that meets it.
	mishapAt int

	// texts is what the model has been told and has said, and items the same for a replay.
	texts                      []string
	items                      []any
	previousID, conversationID string
}

// errOver ends a dialogue that has done nothing wrong but cannot go on.
var errOver = errors.New("the dialogue is over")

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// newDialogue makes the nth dialogue, which is the same in every run.
func newDialogue(c client, n int, m mishap) *dialogue {
	random := rand.New(rand.NewPCG(uint64(n), 0))
	c.site, c.user = pick(random, sites...), pick(random, users...)
	d := &dialogue{
		client: c, random: random, name: fmt.Sprintf("%s-%s-%d", confidential, c.user, n), mishap: m,
		// Names differ since a rate limit or a failure is remembered for a model.
		model:    fmt.Sprint(pick(random, "alone-", "paired-"), n%1000),
		delivery: pick(random, plain, streamed, streamed, onSocket, onSocket, followed, polled),
		linkage:  pick(random, byReplay, byPreviousID, byPreviousID, byReference, byConversation),
		turns:    1 + random.IntN(5),
	}
	d.mishapAt = random.IntN(d.turns)
	switch {
	case m.client == cancels:
		d.delivery = polled
	case m.client != "":
		d.delivery = pick(random, streamed, onSocket)
	case m.upstream == stall:
		d.model, d.turns, d.mishapAt = "impatient", 1, 0
	}
	if m.needsLongReply() {
		d.linkage, d.turns, d.mishapAt = byReplay, 1, 0
	}
	remembered := d.linkage == byReplay || d.linkage == byPreviousID && d.delivery == onSocket
	d.stores = !remembered || d.delivery == followed || d.delivery == polled
	if m != (mishap{}) && d.site == unsteadySite { // one cause at a time, so that each mishap is met
		d.site = redisSite
	}
	d.texts = []string{"Instructions for " + d.name}
	return d
}

func (d *dialogue) String() string {
	return fmt.Sprintf("%s (%s, %s, %s, by %s, mishap %s in turn %d)", d.name, d.site, d.model, d.delivery, d.linkage, d.mishap, d.mishapAt)
}

func (d *dialogue) run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, harness.Patience)
	defer cancel()
	defer d.closeSocket()
	if d.linkage == byConversation {
		o, err := d.expect(ctx, http.MethodPost, "/v1/conversations", "{}", http.StatusOK)
		if err != nil {
			return err
		}
		d.conversationID = o.ID
	}
	for i := range d.turns {
		var m mishap
		if i == d.mishapAt {
			m = d.mishap
		}
		if err := d.turn(ctx, fmt.Sprint(d.name, "-", i), m); err != nil {
			return fmt.Errorf("turn %d: %w", i, err)
		}
	}
	if d.stores && d.previousID != "" && d.random.IntN(3) == 0 {
		return d.checkStored(ctx)
	}
	return nil
}

func (d *dialogue) turn(ctx context.Context, tag string, m mishap) error {
	d.soak.countTurn()
	// Bodies of many sizes share the gateway's pooled buffers.
	prompt := fmt.Sprint(tag, " ", m, strings.Repeat(" "+d.name, 1<<d.random.IntN(8)))
	searches, searchResult := m.search != "" || d.random.IntN(5) == 0, ""
	if searches {
		searchResult = searchOutcome(m.search == "" || m.search == dribble)
	}
	want := strings.Join(answerTo(append(slices.Clip(d.texts), prompt), searchResult), "")

	ctx, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	stalled := make(chan struct{}, 1)
	d.misbehave(tag, m, stalled, func() { leave(errOver) })
	defer d.soak.services.onStall.Delete(tag)

	o, err := d.send(ctx, func(whole bool) harness.M { return d.request(prompt, searches, whole) })
	if err == nil && d.delivery == polled && o.httpStatus == http.StatusOK {
		o, err = d.await(ctx, o.ID, m.client == cancels, stalled)
	}
	if errors.Is(context.Cause(ctx), errOver) {
		d.soak.outcomes.add("left")
		return errOver
	} else if err != nil {
		return err
	}
	d.soak.outcomes.add(o.String())
	d.soak.kinds.add(string(d.delivery))
	if err := d.judge(o, m, want); err != nil {
		return fmt.Errorf("%w: %s: %s", err, o, o.Error.Message)
	}
	if o.Status == "completed" {
		d.remember(prompt, o)
	} else if !d.stores {
		d.previousID = "" // a socket forgets what it failed to continue
	}
	return nil
}

// misbehave sets the client up to do its part of a mishap.
func (d *dialogue) misbehave(tag string, m mishap, stalled chan<- struct{}, leave func()) {
	d.onEvent = func(n int) {
		if n == 1 && m.needsLongReply() {
			time.Sleep(300 * time.Millisecond)
		}
		if n == 5 && m.upstream == "" && m.search == "" && m.client != "" {
			if d.soak.injected.add(m.String()); m.client != pauses {
				leave()
			}
		}
	}
	switch m.client {
	case leavesStalled:
		d.soak.services.onStall.Store(tag, leave)
	case cancels:
		d.soak.services.onStall.Store(tag, func() { stalled <- struct{}{} })
	default:
	}
}

// request links the prompt to its context, or replays the whole of that.
func (d *dialogue) request(prompt string, searches, whole bool) harness.M {
	body := harness.M{"model": d.model, "instructions": d.texts[0], "input": prompt, "store": d.stores, "reasoning": harness.M{"summary": "auto"}}
	switch {
	case d.linkage == byConversation:
		body["conversation"] = d.conversationID
	case d.linkage == byPreviousID && d.previousID != "" && !whole:
		body["previous_response_id"] = d.previousID
	default:
		body["input"] = harness.Input(d.items, prompt)
	}
	if searches {
		d.soak.kinds.add("with a search")
		body["tools"] = []harness.M{{"type": "web_search"}}
	}
	return body
}

func (d *dialogue) send(ctx context.Context, request func(whole bool) harness.M) (outcome, error) {
	if d.delivery == onSocket {
		return d.converse(ctx, func(isNew bool) harness.M {
			frame := request(isNew && !d.stores)
			frame["type"] = "response.create"
			return frame
		})
	}
	body := request(false)
	body["stream"], body["background"] = d.delivery == streamed || d.delivery == followed, d.delivery == followed || d.delivery == polled
	return d.do(ctx, http.MethodPost, "/v1/responses", body)
}

// await polls a background response to its end.
func (d *dialogue) await(ctx context.Context, id string, cancel bool, stalled <-chan struct{}) (outcome, error) {
	if cancel {
		select {
		case <-stalled:
		case <-ctx.Done():
		}
		return d.do(ctx, http.MethodPost, "/v1/responses/"+id+"/cancel", nil)
	}
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		time.Sleep(pause)
		if o, err := d.do(ctx, http.MethodGet, "/v1/responses/"+id, nil); err != nil || o.Status != "in_progress" {
			return o, err
		}
	}
}

// judge allows an outcome only the faults that its turn met.
func (d *dialogue) judge(o outcome, m mishap, want string) error {
	broken := m.upstream != "" && m.upstream != dribble
	paired := strings.HasPrefix(d.model, "paired")
	switch {
	case !strings.HasPrefix(want, o.Text()) || o.Status == "completed" && o.Text() != want:
		return fmt.Errorf("the text is %.200q, want %.200q", o.Text(), want)
	case o.ID != "" && string(o.Fields["instructions"]) != `"`+d.texts[0]+`"`:
		return fmt.Errorf("the instructions are %.200s", o.Fields["instructions"])
	case o.Status == "completed" && broken && !paired:
		return errors.New("a broken reply passed for a whole one")
	case o.Status == "completed", o.Status == "cancelled" && m.client == cancels:
		return nil
	case d.metRedisFault(o):
		return errOver
	case !broken || paired && !m.late:
		return errors.New("it should have completed")
	case !slices.Contains([]string{"upstream_error", "upstream_timeout", "rate_limit_exceeded"}, o.Error.Code):
		return errors.New("the upstream should have been blamed")
	}
	return nil
}

func (d *dialogue) metRedisFault(o outcome) bool {
	return d.site == unsteadySite && (d.stores || d.linkage == byConversation) && o.Error.Code == "store_unavailable"
}

func (d *dialogue) remember(prompt string, o outcome) {
	if len(d.items) > 0 {
		d.soak.kinds.add("by " + string(d.linkage))
	}
	d.texts, d.items, d.previousID = append(d.texts, prompt, o.Text()), harness.Input(d.items, prompt), o.ID
	for _, item := range o.Output {
		if d.linkage == byReference {
			d.items = append(d.items, harness.M{"type": "item_reference", "id": item.ID})
		} else {
			d.items = append(d.items, item)
		}
	}
}

func (d *dialogue) expect(ctx context.Context, method, path string, body any, status int) (outcome, error) {
	d.soak.kinds.add("stored routes")
	o, err := d.do(ctx, method, path, body)
	switch {
	case err != nil || o.httpStatus == status:
		return o, err
	case d.metRedisFault(o):
		return o, errOver
	case d.site == unsteadySite && method == http.MethodDelete && o.httpStatus == http.StatusNotFound:
		return o, nil // Redis's reply was lost, and the second try found it deleted
	}
	return o, fmt.Errorf("%s %s as %s: got %s, want %d", method, path, d.user, o, status)
}

// checkStored requires that the last response is its owner's alone, until deleted.
func (d *dialogue) checkStored(ctx context.Context) error {
	path, stranger := "/v1/responses/"+d.previousID, *d
	stranger.user = users[(slices.Index(users, d.user)+1)%len(users)]
	continuation := harness.M{"model": d.model, "input": "theft ()", "previous_response_id": d.previousID}
	for _, step := range []struct {
		who          *dialogue
		method, path string
		body         any
		status       int
	}{
		{&stranger, http.MethodGet, path, nil, http.StatusNotFound},
		{&stranger, http.MethodPost, "/v1/responses", continuation, http.StatusNotFound},
		{&stranger, http.MethodDelete, path, nil, http.StatusNotFound},
		{d, http.MethodGet, path, nil, http.StatusOK},
		{d, http.MethodGet, path + "/input_items", nil, http.StatusOK},
		{d, http.MethodDelete, path, nil, http.StatusOK},
		{d, http.MethodGet, path, nil, http.StatusNotFound},
	} {
		o, err := step.who.expect(ctx, step.method, step.path, step.body, step.status)
		if err != nil {
			return err
		}
		if want := d.texts[len(d.texts)-1]; o.Object == "response" && o.Text() != want {
			return fmt.Errorf("the stored text is %.200q, want %.200q", o.Text(), want)
		}
	}
	return nil
}
