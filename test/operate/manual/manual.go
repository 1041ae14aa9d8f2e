// Package manual reads the project's documents, so that tests can run what they say.
package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
)

// Root is the folder of the checkout.
var Root = func() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}()

// Page is a file of the checkout.
type Page struct {
	// Path is from the root, with slashes.
	Path, Text string
}

// Read returns a file that must exist.
func Read(path string) Page {
	text, err := os.ReadFile(filepath.Join(Root, path))
	if err != nil {
		panic(err)
	}
	return Page{path, string(text)}
}

// Pages returns all the Markdown.
func Pages() (pages []Page) {
	for _, folder := range []string{"", "docs/"} {
		files, _ := filepath.Glob(filepath.Join(Root, folder, "*.md"))
		for _, file := range files {
			pages = append(pages, Read(folder+filepath.Base(file)))
		}
	}
	return pages
}

var fence = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")

// Blocks returns the page's code blocks in a language.
func (p Page) Blocks(language string) (blocks []string) {
	for _, match := range fence.FindAllStringSubmatch(p.Text, -1) {
		if strings.EqualFold(match[1], language) {
			blocks = append(blocks, match[2])
		}
	}
	return blocks
}

// Prose returns the text outside code blocks.
func (p Page) Prose() string { return fence.ReplaceAllString(p.Text, "") }

// Section returns what is under a second-level heading, which must exist.
func (p Page) Section(heading string) Page {
	_, text, found := strings.Cut(p.Text, "\n## "+heading+"\n")
	if !found {
		panic(p.Path + " has no section " + heading)
	}
	p.Text, _, _ = strings.Cut(text, "\n## ")
	return p
}
