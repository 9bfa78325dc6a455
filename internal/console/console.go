// Package console is the web console: the embedded page, the JSON routes that
// only the page calls, and the guard in front of both.
package console

import (
	"embed"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/eilbote/eilbote/internal/admin"
	"github.com/eilbote/eilbote/internal/doctor"
)

//go:embed static
var static embed.FS

// Config is the public console.Config.
type Config struct {
	Token    string
	ReadOnly bool
	Hosts    []string
}

type server struct {
	client   *admin.Admin
	readOnly bool
	sessions sessions
	readings *readings
	monitor  doctor.Monitor
}

// New returns the console's handler.
func New(client *admin.Admin, config Config) http.Handler {
	s := &server{client: client, readOnly: config.ReadOnly, sessions: sessions{token: config.Token}, readings: newReadings(client)}

	routes := http.NewServeMux()
	routes.Handle("/api/", s.sessions.require(s.api()))
	routes.HandleFunc("GET /{$}", s.page)
	routes.HandleFunc("POST /{$}", s.sessions.signIn)
	routes.HandleFunc("POST /sign-out", s.sessions.signOut)
	routes.HandleFunc("GET /static/", serveAsset)
	return newGuard(config, underPrefix(routes))
}

func (s *server) page(w http.ResponseWriter, r *http.Request) {
	if !s.sessions.admits(r) {
		askForToken(w, false)
		return
	}
	http.ServeFileFS(w, r, static, "static/console.html")
}

// assetTypes does not depend on the machine's MIME tables, as a browser refuses
// a module of another type.
var assetTypes = map[string]string{
	".css": "text/css; charset=utf-8",
	".js":  "text/javascript; charset=utf-8",
	".svg": "image/svg+xml",
}

func serveAsset(w http.ResponseWriter, r *http.Request) {
	contentType, ok := assetTypes[path.Ext(r.URL.Path)]
	if !ok {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", contentType)
	http.ServeFileFS(w, r, static, r.URL.Path)
}

// underPrefix accepts paths from which a prefix was stripped with or without its
// final slash, and sends the browser to that slash, as the page's URLs are relative.
func underPrefix(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if asked, err := url.ParseRequestURI(r.RequestURI); err == nil && r.URL.Path == "" && !strings.HasSuffix(asked.Path, "/") {
			redirect(w, "./"+path.Base(asked.EscapedPath())+"/")
			return
		}
		if !strings.HasPrefix(r.URL.Path, "/") {
			r = r.Clone(r.Context())
			r.URL.Path, r.URL.RawPath = "/"+r.URL.Path, ""
		}
		next.ServeHTTP(w, r)
	})
}

// redirect leaves a location relative. http.Redirect would resolve it against
// the stripped path.
func redirect(w http.ResponseWriter, location string) {
	w.Header().Set("Location", location)
	w.WriteHeader(http.StatusSeeOther)
}
