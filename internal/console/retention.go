package console

import (
	"github.com/eilbote/eilbote/internal/admin/history"
	"github.com/eilbote/eilbote/message"
)

const mostUnretainedNamed = 20

// A retention tells the page what history cannot have, so that it can say what to set.
type retention struct {
	Retained   int     `json:"retained"`
	Unretained int     `json:"unretained"`
	Named      []place `json:"named"` // the first of the unretained
}

// A place is a queue or a topic.
type place struct {
	Name  string `json:"name"`
	Topic bool   `json:"topic"`
}

func placeOf(d message.Destination) place { return place{d.Name(), d.IsTopic()} }

func retentionOf(h *history.Reader) retention {
	r := retention{Retained: len(h.Retained), Named: []place{}}
	for _, d := range h.Unretained {
		if d.Name() == message.DMQ.Name() || d.Name() == message.DeadNotices.Name() {
			continue // a death is recorded where it happened
		}
		r.Unretained++
		if len(r.Named) < mostUnretainedNamed {
			r.Named = append(r.Named, placeOf(d))
		}
	}
	return r
}
