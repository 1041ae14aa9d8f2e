package stored

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/programs"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/stored/valkey"
)

func TestMain(m *testing.M) {
	harness.CaddyIfChild()
	os.Exit(programs.RunOffline(m))
}

type M = harness.M

const sealKey = "seal_key 6f1c0a9d4e7b23c58a90d1e2f3b4c5d6"

// rig is a gateway and its upstream, which by default echoes the last message.
type rig struct {
	*harness.Caddy
	up     *harness.Upstream
	config string
}

func newRig(t *testing.T, config string, options ...harness.Option) *rig {
	up := harness.NewUpstream(t)
	up.Handle(func(r *harness.Request) harness.Reply { return harness.Reply{Text: "re: " + r.LastText()} })
	config = fmt.Sprintf("upstream %s\n%s\n%s", up.URL, sealKey, config)
	return &rig{harness.Gateway(t, config, options...), up, config}
}

// peer starts a second process with the same config.
func (r *rig) peer(t *testing.T) *rig { return &rig{harness.Gateway(t, r.config), r.up, r.config} }

func diskStore(t *testing.T) string { return fmt.Sprintf("store disk %q", t.TempDir()) }

func onEveryStore(t *testing.T, test func(t *testing.T, gw *rig)) {
	t.Parallel()
	for name, store := range map[string]func(*testing.T) string{
		"memory": func(*testing.T) string { return "" },
		"disk":   diskStore,
		"redis":  func(t *testing.T) string { return redisStore(valkey.Start(t).URL()) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newRig(t, store(t)))
		})
	}
}

// redisStore is patient, so that a loaded machine is not taken for an outage.
func redisStore(url string, options ...string) string {
	return fmt.Sprintf("store redis %s {\ntimeout 1m\n%s\n}", url, strings.Join(options, "\n"))
}

func (r *rig) sdk() *openai.Client {
	client := openai.NewClient(option.WithBaseURL(r.URL+"/v1"), option.WithAPIKey(harness.Key(harness.FirstUser)), option.WithMaxRetries(0))
	return &client
}

func (r *rig) get(t *testing.T, id string) *harness.Result {
	t.Helper()
	return r.Do(t, "GET", "/v1/responses/"+id, nil)
}

// say makes a response that continues previous, if that is not empty.
func (r *rig) say(t *testing.T, previous, text string) string {
	t.Helper()
	if previous == "" {
		return r.Create(t, M{"input": text}).ID
	}
	return r.Create(t, M{"input": text, "previous_response_id": previous}).ID
}

// wantPrompt checks the last request upstream: echoed turns, and then a question.
func (r *rig) wantPrompt(t *testing.T, inputs ...string) {
	t.Helper()
	var want []string
	for _, input := range inputs {
		want = append(want, "user: "+input, "assistant: re: "+input)
	}
	harness.Equal(t, "prompt", r.up.Last(t).Transcript(), want[:len(want)-1])
}

// awaitStore returns once a request can be stored.
func (r *rig) awaitStore(t *testing.T) {
	t.Helper()
	harness.Eventually(t, "the store to work", func() bool { return r.Send(t, false, M{"input": "probe"}).HTTPStatus == 200 })
}

// page is a list of items.
type page struct {
	Object  string         `json:"object"`
	Data    []harness.Item `json:"data"`
	FirstID string         `json:"first_id"`
	LastID  string         `json:"last_id"`
	HasMore bool           `json:"has_more"`
}

func (p page) texts() (texts []string) {
	for _, item := range p.Data {
		texts = append(texts, item.Text())
	}
	return texts
}

func decode[T any](t *testing.T, result *harness.Result) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(result.OK(t).Body), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func (r *rig) list(t *testing.T, path string) page {
	t.Helper()
	return decode[page](t, r.Do(t, "GET", path, nil))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func user(text string) M { return M{"role": "user", "content": text} }

func reference(id string) M { return M{"type": "item_reference", "id": id} }
