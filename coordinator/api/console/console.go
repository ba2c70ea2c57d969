// Package console serves the operator's web page. Its files hold no data, so
// they need no key: the page asks for one, and calls the admin API with it.
package console

import (
	"embed"
	"net/http"
	"path"
)

// Path is where the admin listener serves the console.
const Path = "/console/"

// policy lets the page run its own files and call its own member, and nothing
// else. Trusted Types with no policy make the browser refuse to parse any string as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed static
var files embed.FS

// Register serves the console at Path, and sends visitors of the root there.
func Register(mux *http.ServeMux) {
	mux.Handle("GET /{$}", http.RedirectHandler(Path, http.StatusFound))
	mux.HandleFunc("GET "+Path, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		http.ServeFileFS(w, r, files, path.Join("static", r.URL.Path[len(Path):]))
	})
}
