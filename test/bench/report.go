package main

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"
)

// series holds one server's samples, a round each.
type series []sample

// result has the series of the proxy, the gateway and any other gateway.
type result struct {
	workload workload
	series   []series
}

func (s series) median(of func(sample) float64) float64 {
	var values []float64
	for _, each := range s {
		values = append(values, of(each))
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// measure is one quantity that is compared with the proxy's.
type measure struct {
	title  string
	of     func(sample) float64
	format func(float64) string
	target func(workload) float64
}

var measures = []measure{
	{
		title:  "CPU per request",
		of:     func(s sample) float64 { return float64(s.cpu) },
		format: func(v float64) string { return milliseconds(time.Duration(v)) },
		target: func(w workload) float64 { return w.cpuTarget },
	},
	{
		title:  "Peak memory",
		of:     func(s sample) float64 { return float64(s.peakMemory) },
		format: func(v float64) string { return fmt.Sprintf("%.0f MiB", v/(1<<20)) },
		target: func(w workload) float64 { return w.memoryTarget },
	},
}

func report(out io.Writer, results []result) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	for _, m := range measures {
		fmt.Fprintf(table, "\n%s\treverse_proxy\tgateway\tratio\ttarget", m.title)
		if len(results[0].series) > 2 {
			fmt.Fprint(table, "\tother\tratio")
		}
		fmt.Fprintln(table)
		for _, r := range results {
			m.writeRow(table, r)
		}
	}
	return table.Flush()
}

func (m measure) writeRow(table io.Writer, r result) {
	proxy := r.series[0].median(m.of)
	fmt.Fprintf(table, "%s\t%s", r.workload.name, m.format(proxy))
	for i, s := range r.series[1:] {
		value := s.median(m.of)
		fmt.Fprintf(table, "\t%s\t%.2fx", m.format(value), value/proxy)
		if i == 0 {
			fmt.Fprintf(table, "\t%s", verdict(value/proxy, m.target(r.workload)))
		}
	}
	fmt.Fprintln(table)
}

func verdict(ratio, target float64) string {
	switch {
	case target == 0:
		return "-"
	case ratio <= target:
		return fmt.Sprintf("%.1fx, met", target)
	}
	return fmt.Sprintf("%.1fx, MISSED", target)
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.3f ms", d.Seconds()*1000) }
