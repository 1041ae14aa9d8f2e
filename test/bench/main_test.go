package main

import (
	"encoding/xml"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

func TestMain(m *testing.M) {
	harness.CaddyIfChild()
	os.Exit(m.Run())
}

func TestRequestsHaveTheirStatedSizes(t *testing.T) {
	for turns, want := range map[int]int{16: 85_000, 60: 250_000, 600: 2_300_000} {
		if got := len(encode(agentTurn(turns)())); got < want*97/100 || got > want*103/100 {
			t.Errorf("%d tool turns make %d bytes, want about %d", turns, got, want)
		}
	}
}

func TestOnlyLoopbackIsLoaded(t *testing.T) {
	for _, args := range []string{"-other http://example.com/v1 -other-pid 1", "-upstream 0.0.0.0:0", "-upstream :0", "-redis redis://example.com"} {
		if _, err := parseOptions(strings.Fields(args)); err == nil {
			t.Errorf("%s was accepted", args)
		}
	}
}

func TestShortRunPrintsEachRow(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the benchmark needs Linux")
	}
	const names = "small,agent,custom,sealed,citations,zstd,tls,background,disk-10"
	chartFile := filepath.Join(t.TempDir(), "chart.svg")
	var table strings.Builder
	if err := run(t.Context(), []string{"-workloads", names, "-rounds", "1", "-max-requests", "1", "-chart", chartFile}, &table, io.Discard); err != nil {
		t.Fatal(err)
	}
	svg, err := os.ReadFile(chartFile)
	if err = errors.Join(err, xml.Unmarshal(svg, new(struct{}))); err != nil {
		t.Fatal(err)
	}
	for name := range strings.SplitSeq(names, ",") {
		if !regexp.MustCompile(`(?m)^`+name+` +[\d.]+ ms +[\d.]+ ms +[\d.]+x`).MatchString(table.String()) || !strings.Contains(string(svg), ">"+name+"<") {
			t.Errorf("no figures for %s in:\n%s\n%s", name, &table, svg)
		}
	}
}
