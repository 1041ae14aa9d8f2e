package main

import (
	"bytes"
	"fmt"
	"math"
)

// chart draws each row's CPU as a bar, in multiples of reverse_proxy.
func chart(results []result) []byte {
	const left, width, top, rowHeight = 120.0, 520.0, 60, 30
	most := 1.0
	for _, r := range results {
		most = max(most, r.ratio(gatewayName, cpu), r.workload.cpuTarget)
	}
	most = math.Ceil(most)
	x := func(ratio float64) float64 { return left + width*ratio/most }
	bottom := top + rowHeight*len(results)

	var svg bytes.Buffer
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	draw(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 %d" font-family="sans-serif" font-size="13" fill="#1f2328">`, bottom+30)
	draw(`<rect width="100%%" height="100%%" fill="#fff"/>`)
	draw(`<text x="16" y="24" font-weight="bold">Gateway CPU per request, as a multiple of reverse_proxy</text>`)
	draw(`<text x="16" y="43" fill="#59636e">Shorter is better. The orange mark is the target.</text>`)
	draw(`<path d="M%.1f %dV%d" stroke="#59636e" stroke-dasharray="3"/>`, x(1), top, bottom)
	draw(`<text x="%.1f" y="%d" text-anchor="middle" fill="#59636e">reverse_proxy</text>`, x(1), bottom+18)
	for i, r := range results {
		y, ratio := top+rowHeight*i, r.ratio(gatewayName, cpu)
		draw(`<text x="%.0f" y="%d" text-anchor="end">%s</text>`, left-10, y+20, r.workload.name)
		draw(`<rect x="%.0f" y="%d" width="%.1f" height="18" fill="#2f6fb3"/>`, left, y+6, x(ratio)-left)
		draw(`<text x="704" y="%d" text-anchor="end">%.2fx</text>`, y+20, ratio)
		if r.workload.cpuTarget > 0 {
			draw(`<path d="M%.1f %dv24" stroke="#e08a00" stroke-width="3"/>`, x(r.workload.cpuTarget), y+3)
		}
	}
	draw(`</svg>`)
	return svg.Bytes()
}
