package admin

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// ErrBadCursor is the error for a Cursor that no search has returned.
var ErrBadCursor = errors.New("the cursor is damaged: start the search anew")

// A Cursor says where in a mailbox a search has stopped, and how far it has read each
// lane. It is text that any process can go on from, at any later time. The empty one is the start.
type Cursor string

// A laneID names a lane, or the entries aside, among all of a mailbox.
type laneID struct {
	partition int
	name      string
}

// A place is a point between two entries of a lane.
type place struct {
	lane  laneID
	after string // what Store.Page takes as its cursor
}

func (p place) String() string {
	return fmt.Sprintf("%d.%s.%s", p.lane.partition, p.lane.name, p.after)
}

// A trail is a Cursor, decoded.
type trail struct {
	at     place
	newest map[laneID]string // the highest ID that was read in each lane
}

// cursor lists the place to go on from, and then the newest entry of each lane.
func (t trail) cursor() Cursor {
	var newest []string
	for lane, id := range t.newest {
		newest = append(newest, place{lane, id}.String())
	}
	slices.Sort(newest)
	return Cursor(strings.Join(append([]string{t.at.String()}, newest...), "_"))
}

var placeForm = regexp.MustCompile(`^(\d{1,6})\.([a-z0-9]{0,8})\.(\d{1,20}(?:-\d{1,20})?)?$`)

func (c Cursor) trail() (trail, error) {
	t := trail{newest: map[laneID]string{}}
	if c == "" {
		return t, nil
	}
	for i, text := range strings.Split(string(c), "_") {
		fields := placeForm.FindStringSubmatch(text)
		if fields == nil {
			return t, ErrBadCursor
		}
		partition, _ := strconv.Atoi(fields[1]) // it is digits
		p := place{laneID{partition, fields[2]}, fields[3]}
		if i == 0 {
			t.at = p
		} else {
			t.newest[p.lane] = p.after
		}
	}
	return t, nil
}

// isNewer compares the IDs of two entries of one lane. Any ID is newer than the empty one.
func isNewer(id, than string) bool {
	aTime, aCount, _ := strings.Cut(id, "-")
	bTime, bCount, _ := strings.Cut(than, "-")
	return cmp.Or(compareDigits(aTime, bTime), compareDigits(aCount, bCount)) > 0
}

func compareDigits(a, b string) int {
	return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}
