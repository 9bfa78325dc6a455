package console

import "net/http"

func (*server) findRoutes(*http.ServeMux) {}
