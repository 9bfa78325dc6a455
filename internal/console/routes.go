package console

import "net/http"

// api returns the routes that the page calls.
func (s *server) api() http.Handler {
	api := http.NewServeMux()
	api.Handle("GET /api/state", read(s.state))
	api.Handle("GET /api/findings", read(s.findings))
	api.Handle("POST /api/pause", change(s, s.mailbox, s.pause))
	api.Handle("POST /api/limit", change(s, s.mailbox, s.limit))
	api.Handle("POST /api/forget-gap", change(s, s.mailbox, s.forgetGap))

	api.Handle("GET /api/messages", read(s.messages))
	api.HandleFunc("GET /api/body", s.download)
	api.Handle("GET /api/dead", read(s.dead))
	api.Handle("POST /api/replay", changeAndAnswer(s, s.destination, remover(s.client.ReplayFound).step))
	api.Handle("POST /api/drop", changeAndAnswer(s, s.destination, remover(s.client.DropFound).step))

	api.Handle("GET /api/find/mailboxes", read(s.mailboxesToSearch))
	api.Handle("GET /api/find/messages", read(s.findInMailbox))
	api.Handle("GET /api/find/history", read(s.findInHistory))
	api.Handle("GET /api/find/saga", read(s.findInSaga))
	api.Handle("GET /api/conversation", read(s.conversation))

	api.Handle("GET /api/timed", read(s.timed))
	api.Handle("GET /api/timers", read(s.timers))
	api.Handle("POST /api/timer/run", change(s, s.destination, s.runTimer))
	api.Handle("POST /api/timer/pause", change(s, s.destination, s.pauseTimer))
	api.Handle("POST /api/timer/cancel", change(s, s.destination, s.cancelTimer))

	api.Handle("GET /api/groups", read(s.groups))
	api.Handle("POST /api/group/pause", change(s, s.mailbox, s.pauseGroup))
	api.Handle("POST /api/group/release", change(s, s.mailbox, s.releaseGroup))
	api.Handle("POST /api/group/limit", change(s, s.mailbox, s.limitGroup))

	api.Handle("GET /api/sagas", read(s.sagas))
	api.Handle("GET /api/saga/outcomes", read(s.sagaOutcomes))
	api.Handle("GET /api/saga/instances", read(s.sagaInstances))
	api.Handle("GET /api/saga/instance", read(s.sagaInstance))
	api.Handle("POST /api/saga/end", change(s, s.mailbox, s.endInstance))
	return api
}
