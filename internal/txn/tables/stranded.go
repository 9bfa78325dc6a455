package tables

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/eilbote/eilbote/internal/alert"
	"github.com/eilbote/eilbote/internal/backoff"
	"github.com/eilbote/eilbote/internal/engine"
	"github.com/eilbote/eilbote/internal/engine/outbox"
)

const (
	surveyEvery = 4 * time.Second
	// strandedAfter is how many surveys find no sign of life before an app's rows are
	// reported. It is no duration, because that would also run during an outage of the database.
	strandedAfter = 3

	kindStranded alert.Kind = "stranded-outbox"
)

// A survey watches the outbox rows of other names. It reports those that nobody
// relays, and relays those that an operator has handed to this app.
type survey struct {
	app     *App
	watched map[string]sighting
	relays  map[string]*outbox.Relay
}

// A sighting is how a name's rows look, and how many surveys have found them so again.
type sighting struct {
	signs   signsOfLife
	repeats int
}

// signsOfLife change while an app runs: either its first outbox row is relayed, or it
// raises its heartbeat counter in eilbote_apps while the row waits.
type signsOfLife struct{ firstRow, beats int64 }

// SurveyOutbox repeats the survey until ctx ends.
func (a *App) SurveyOutbox(ctx context.Context) {
	s := survey{app: a, watched: map[string]sighting{}, relays: map[string]*outbox.Relay{}}
	defer s.relayOnly(nil)
	for {
		err := s.run(ctx)
		if err != nil && ctx.Err() == nil {
			a.client.Logger().Debug("the outbox is not searched for stranded rows this time", "error", err)
		}
		slept := backoff.Sleep(ctx, a.client.Catalog().Paced(surveyEvery))
		if !slept {
			return
		}
	}
}

func (s *survey) run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, upkeepTimeout)
	defer cancel()
	a := s.app
	firstRows, err := a.tables.firstOutboxRows(ctx, a.owner.name)
	if err != nil {
		return err
	}
	if a.outbox.hasRows.Load() {
		firstRows[a.owner.name] = 0
	}
	if len(firstRows) == 0 && len(s.relays) == 0 {
		s.forgetAllBut(nil)
		return nil
	}
	all, err := a.registrations(ctx)
	if err != nil {
		return err
	}
	handed := a.owner.predecessors(all)
	s.relayOnly(handed)
	var ours, others []string
	for name := range firstRows {
		if name == a.owner.name || slices.Contains(handed, name) {
			ours = append(ours, name)
		} else {
			others = append(others, name)
		}
	}
	s.forgetAllBut(others)
	for _, name := range ours {
		if err := s.serve(ctx, name); err != nil {
			return err
		}
	}
	for _, name := range others {
		if err := s.watch(ctx, name, all[name].namespace, signsOfLife{firstRow: firstRows[name], beats: all[name].beats}); err != nil {
			return err
		}
	}
	return nil
}

// firstOutboxRows returns a number for each name but own that has rows. It stays the same until
// a row is relayed or added. The query goes round own's part of the index, and its deleted rows.
func (t *tables) firstOutboxRows(ctx context.Context, own string) (map[string]int64, error) {
	ids := map[string]int64{}
	var parts []string
	for _, condition := range []string{"app < $1", "app > $1 AND app < $2", "app > $2"} {
		parts = append(parts, "SELECT value, (SELECT id FROM "+t.outbox+" WHERE app = value ORDER BY app, target, id LIMIT 1) FROM ("+
			distinct("app", t.outbox, condition)+") AS names")
	}
	err := t.each(ctx, strings.Join(parts, " UNION ALL "), []any{own, own + timersSuffix}, func(rows *sql.Rows) error {
		var name string
		var id int64
		err := rows.Scan(&name, &id)
		ids[strings.TrimSuffix(name, timersSuffix)] += id
		return err
	})
	return ids, err
}

// serve makes sure that a name's rows have a relay, and raises its heartbeat. Rows
// that are taken over keep their name, because their markers in Redis derive from it.
func (s *survey) serve(ctx context.Context, name string) error {
	a := s.app
	if name != a.owner.name && s.relays[name] == nil {
		a.client.Logger().Info("the app takes over the outbox rows of another name", "name", name)
		s.relays[name] = a.client.StartRelay(newSQLOutbox(a.tables, name))
	}
	if !a.owner.registered {
		return nil
	}
	_, err := a.tables.write(ctx, "UPDATE "+a.tables.apps+" SET beats = beats + 1 WHERE app = $1", name)
	return err
}

// relayOnly stops the relays of all other names.
func (s *survey) relayOnly(names []string) {
	for name, relay := range s.relays {
		if !slices.Contains(names, name) {
			relay.Stop()
			delete(s.relays, name)
		}
	}
}

func (s *survey) forgetAllBut(names []string) {
	for name := range s.watched {
		if !slices.Contains(names, name) {
			s.app.client.Alerts().Clear(kindStranded, outboxSubject(name))
			delete(s.watched, name)
		}
	}
}

// watch looks at the rows of another name. Its namespace is empty if it is not registered.
func (s *survey) watch(ctx context.Context, name, namespace string, signs signsOfLife) error {
	if last, seen := s.watched[name]; seen && last.signs == signs {
		last.repeats++
		s.watched[name] = last
		if last.repeats < strandedAfter {
			return nil
		}
		present, err := s.isPresent(ctx, name, namespace)
		if err != nil {
			return err
		}
		if !present {
			return s.report(ctx, name, namespace)
		}
	}
	s.watched[name] = sighting{signs: signs}
	s.app.client.Alerts().Clear(kindStranded, outboxSubject(name))
	return nil
}

// isPresent looks in Redis for an instance without a heartbeat, such as one of the first release.
func (s *survey) isPresent(ctx context.Context, name, namespace string) (bool, error) {
	client := s.app.client
	if namespace != "" && namespace != client.Namespace() {
		return false, nil
	}
	presences, err := client.Presences(ctx)
	return slices.ContainsFunc(presences, func(p engine.Presence) bool { return p.App == name }), err
}

func (s *survey) report(ctx context.Context, name, namespace string) error {
	a := s.app
	backlogs, err := newSQLOutbox(a.tables, name).Backlogs(ctx)
	if err != nil || len(backlogs) == 0 {
		return err
	}
	var rows int64
	for _, b := range backlogs {
		rows += b.Length
	}
	app, _, _ := strings.Cut(name, "@")
	remedy := fmt.Sprintf("start an instance of the app %q", app)
	if namespace != "" {
		remedy += fmt.Sprintf(" in the namespace %q", namespace)
	}
	if a.owner.registered {
		remedy += fmt.Sprintf("; or, if it is gone for good and its messages belong in the namespace %q, run: "+
			"INSERT INTO %s (app, namespace, successor) VALUES (%s, %s, %s) ON CONFLICT (app) DO UPDATE SET successor = excluded.successor;",
			a.client.Namespace(), a.tables.apps, Literal(name), Literal(a.client.Namespace()), Literal(a.owner.name))
	}
	a.client.Alerts().Raise(alert.Alert{
		Kind: kindStranded, Subject: outboxSubject(name), Remedy: remedy, Warning: true,
		Cause: fmt.Sprintf("nobody relays its committed messages, %d in all, such as for %s: the app is stopped, renamed or in a new namespace",
			rows, backlogs[0].Target),
	})
	return nil
}

func outboxSubject(name string) string { return "outbox sql:" + name }
