package console

import "net/http"

func (*server) processRoutes(*http.ServeMux) {}
