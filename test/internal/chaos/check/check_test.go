package check_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/test/internal/chaos/check"
	"github.com/eilbote/eilbote/test/internal/chaos/protocol"
)

func TestCheck(t *testing.T) {
	t.Parallel()
	both := []string{"a", "b"}
	sends := []check.Send{
		{Number: 1, Group: "g", Verdict: check.Accepted, Stages: both},
		{Number: 2, Group: "g", Verdict: check.Unknown, Stages: both},
		{Number: 3, Group: "g", Verdict: check.Accepted, Stages: both},
		{Number: 4, Group: "h", Verdict: check.Accepted, Stages: []string{"a"}},
		{Number: 5, Verdict: check.Accepted, Stages: both},
		{Number: 6, Verdict: check.Accepted, Stages: both},
		{Number: 7, Verdict: check.Refused, Stages: both},
	}
	a, b := []int{1, 3, 4, 5, 6}, []int{1, 3, 5, 6}
	for name, c := range map[string]struct {
		a, b   []int
		stored map[int]bool
		want   check.Report
	}{
		"an unknown send had no effect":       {a: a, b: b},
		"an unknown send came late":           {a: []int{1, 3, 2, 4, 5, 6}, b: []int{1, 3, 5, 6, 2}},
		"only groups have an order":           {a: []int{6, 5, 4, 1, 3}, b: b},
		"nothing took effect":                 {want: check.Report{Lost: []int{1, 3, 4, 5, 6}}},
		"lost between stages":                 {a: a, b: []int{1, 3, 6}, want: check.Report{Lost: []int{5}}},
		"an unknown send got half way":        {a: []int{1, 2, 3, 4, 5, 6}, b: b, want: check.Report{Lost: []int{2}}},
		"a duplicate does not hide a loss":    {a: []int{1, 3, 4, 5, 5, 6}, b: []int{1, 3, 6}, want: check.Report{Lost: []int{5}, Duplicated: []int{5}}},
		"a late duplicate is only that":       {a: a, b: []int{1, 3, 1, 1, 5, 6}, want: check.Report{Duplicated: []int{1}}},
		"an unknown send took effect twice":   {a: []int{1, 2, 2, 3, 4, 5, 6}, b: []int{1, 2, 3, 5, 6}, want: check.Report{Duplicated: []int{2}}},
		"overtaken":                           {a: a, b: []int{3, 1, 5, 6}, want: check.Report{OutOfOrder: []int{1}}},
		"overtaken by an unknown send":        {a: []int{2, 1, 3, 4, 5, 6}, b: []int{1, 2, 3, 5, 6}, want: check.Report{OutOfOrder: []int{1}}},
		"stuck, so not lost":                  {a: a, b: []int{1, 3, 5}, stored: map[int]bool{6: true}, want: check.Report{Stuck: []int{6}}},
		"never acknowledged":                  {a: a, b: b, stored: map[int]bool{1: true}, want: check.Report{Stuck: []int{1}}},
		"refused, never sent and misdirected": {a: []int{1, 3, 4, 5, 6, 7, 8}, b: []int{1, 3, 4, 5, 6}, want: check.Report{Phantom: []int{4, 7, 8}}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			got := check.Check(check.History{Sends: sends, Effects: map[string][]int{"a": c.a, "b": c.b}, Stored: c.stored})
			w := c.want
			w.Verdicts = map[check.Verdict]int{check.Accepted: 5, check.Unknown: 1, check.Refused: 1}
			require.Equal(t, w, got)
			require.Equal(t, w.Lost == nil && w.Duplicated == nil && w.OutOfOrder == nil && w.Stuck == nil && w.Phantom == nil, got.Clean())
		})
	}
}

func TestCheckOfTheJournal(t *testing.T) {
	t.Parallel()
	good := check.Story{Number: 1, Ended: []int{1}}
	for name, c := range map[string]struct {
		entrance, stage []check.Story
		mistold         []int
	}{
		"handled at once":         {[]check.Story{good}, []check.Story{good}, nil},
		"handled at last":         {[]check.Story{good}, []check.Story{{Number: 1, Failed: []int{1, 2}, Ended: []int{3}}}, nil},
		"missing at its stage":    {[]check.Story{good}, nil, []int{1}},
		"missing at the entrance": {nil, []check.Story{good}, []int{1}},
		"kept twice":              {[]check.Story{good}, []check.Story{good, good}, []int{1}},
		"without an effect":       {[]check.Story{good, {Number: 2, Ended: []int{1}}}, []check.Story{good}, []int{2}},
		"without an end":          {[]check.Story{good}, []check.Story{{Number: 1, Failed: []int{1}}}, []int{1}},
		"ended twice":             {[]check.Story{good}, []check.Story{{Number: 1, Ended: []int{1, 2}}}, []int{1}},
		"an attempt is missing":   {[]check.Story{good}, []check.Story{{Number: 1, Failed: []int{1}, Ended: []int{3}}}, []int{1}},
		"another result":          {[]check.Story{good}, []check.Story{{Number: 1, Ended: []int{1}, Other: []string{"expired"}}}, []int{1}},
	} {
		got := check.Check(check.History{
			Sends:   []check.Send{{Number: 1, Verdict: check.Accepted, Stages: []string{"a"}}, {Number: 2, Verdict: check.Unknown, Stages: []string{"a"}}},
			Effects: map[string][]int{"a": {1}},
			Journal: &check.Journal{Entrance: "door", Stories: map[string][]check.Story{"door": c.entrance, "a": c.stage}},
		})
		require.Equal(t, c.mistold, got.Mistold, name)
		require.Equal(t, c.mistold == nil, got.Clean(), name)
	}
}

func instants(millis ...int64) (times []time.Time) {
	for _, ms := range millis {
		times = append(times, time.UnixMilli(ms))
	}
	return times
}

func TestCheckOfTicks(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		times []time.Time
		wrong []int
	}{
		"each once":           {instants(2000, 3000, 4000), nil},
		"more at both ends":   {instants(1000, 2000, 3000, 4000, 5000), nil},
		"none":                {nil, []int{2, 3, 4}},
		"a gap":               {instants(2000, 4000), []int{3}},
		"a gap after the run": {instants(2000, 3000, 4000, 6000), []int{5}},
		"it stalled":          {instants(2000, 3000), []int{4}},
		"twice":               {instants(2000, 3000, 3000, 4000), []int{3}},
		"overtaken":           {instants(2000, 4000, 3000), []int{3}},
		"not on the second":   {instants(2000, 3500, 4000), []int{3}},
	} {
		got := check.Check(check.History{Ticks: check.Ticks{From: time.UnixMilli(1500), Until: time.UnixMilli(4500), Times: c.times}})
		require.Equal(t, c.wrong, got.WrongTicks, name)
		require.Equal(t, c.wrong == nil, got.Clean(), name)
	}
}

func TestCheckOfRates(t *testing.T) {
	t.Parallel()
	got := check.Check(check.History{Interval: time.Second, Starts: map[string][]time.Time{
		"even":               instants(0, 1000, 2000, 3000, 4000),
		"one began late":     instants(0, 1990, 2000, 3000, 4000),
		"twice as fast":      instants(0, 500, 1000, 1500, 2000, 2500, 3000, 3500),
		"a burst after idle": instants(0, 60_000, 60_001, 60_002, 60_003),
	}})
	require.Equal(t, []string{"a burst after idle", "twice as fast"}, got.TooFast)
	require.False(t, got.Clean())
}

func TestReportNamesTheFirstFailures(t *testing.T) {
	t.Parallel()
	r := check.Report{Verdicts: map[check.Verdict]int{check.Accepted: 9, check.Unknown: 2}, Lost: []int{1, 2, 3, 4, 5, 6}}
	require.Equal(t, "9 accepted, 2 unknown, 0 refused: 6 lost (first: [1 2 3 4 5]), 0 duplicated, 0 out of order, 0 stuck, 0 phantom; 0 in the journal: 0 mistold; 0 ticks: 0 wrong; 0 groups too fast; 0 sagas: 0 wrong", r.String())
}

func TestCheckOfTimers(t *testing.T) {
	t.Parallel()
	replaced := protocol.Order{Number: 1, TimersBy: protocol.Router, TimesOut: true}
	cancelled := protocol.Order{Number: 2, TimersBy: protocol.Ledger}
	for name, c := range map[string]struct {
		timeouts, stale []int
		stored          map[int]bool
		want            check.Report
	}{
		"one replaced, one cancelled":    {timeouts: []int{1}},
		"the replacement never fired":    {want: check.Report{Lost: []int{1}}},
		"the replacement fired twice":    {timeouts: []int{1, 1}, want: check.Report{Duplicated: []int{1}}},
		"the replaced one fired as well": {timeouts: []int{1}, stale: []int{1}, want: check.Report{Phantom: []int{1}}},
		"the cancelled one fired":        {timeouts: []int{1}, stale: []int{2}, want: check.Report{Phantom: []int{2}}},
		"the cancelled one is still set": {timeouts: []int{1}, stored: map[int]bool{2: true}, want: check.Report{Stuck: []int{2}}},
	} {
		got := check.Check(check.History{
			Sends: []check.Send{{Number: 1, Verdict: check.Accepted, Stages: replaced.Stages()}, {Number: 2, Verdict: check.Accepted, Stages: cancelled.Stages()}},
			Effects: map[string][]int{
				string(protocol.Ledger): {1, 2}, string(protocol.Archive): {1, 2}, protocol.ReminderStage: {1, 2},
				protocol.TimeoutStage: c.timeouts, protocol.StaleStage: c.stale,
			},
			Stored: c.stored,
		})
		c.want.Verdicts = map[check.Verdict]int{check.Accepted: 2}
		require.Equal(t, c.want, got, name)
	}
}

func TestCheckOfSagas(t *testing.T) {
	t.Parallel()
	type sagas = map[int][]check.SagaStep
	steps := func(names ...string) (all []check.SagaStep) {
		for i, name := range names {
			all = append(all, check.SagaStep{Name: name, Earlier: i})
		}
		return all
	}
	good, paths := steps("start", "charged"), protocol.Order{Saga: protocol.Close}.Paths()
	for name, c := range map[string]struct {
		sagas sagas
		wrong []int
	}{
		"answered in time":           {sagas{1: good}, nil},
		"answered late":              {sagas{1: steps("start", "deadline", "charged", "refunded")}, nil},
		"never started":              {nil, []int{1}},
		"the reply is lost":          {sagas{1: steps("start", "deadline")}, []int{1}},
		"the refund is lost":         {sagas{1: steps("start", "deadline", "charged")}, []int{1}},
		"the reply ran twice":        {sagas{1: steps("start", "charged", "charged")}, []int{1}},
		"a deadline after the end":   {sagas{1: steps("start", "charged", "deadline")}, []int{1}},
		"the state missed a step":    {sagas{1: {{Name: "start"}, {Name: "charged"}}}, []int{1}},
		"its message took no effect": {sagas{1: good, 2: good}, []int{2}},
		"its message has no saga":    {sagas{1: good, 3: good}, []int{3}},
	} {
		stages := []string{"a"}
		got := check.Check(check.History{
			Sends: []check.Send{
				{Number: 1, Verdict: check.Accepted, Stages: stages, Paths: paths}, {Number: 2, Verdict: check.Unknown, Stages: stages, Paths: paths},
				{Number: 3, Verdict: check.Accepted, Stages: stages},
			},
			Effects: map[string][]int{"a": {1, 3}}, Sagas: c.sagas,
		})
		require.Equal(t, c.wrong, got.WrongSagas, name)
		require.Equal(t, c.wrong == nil, got.Clean(), name)
	}
}

func TestCheckOfATrimmedJournal(t *testing.T) {
	t.Parallel()
	story := func(n int) check.Story { return check.Story{Number: n, Ended: []int{1}} }
	for name, c := range map[string]struct {
		stories []check.Story
		mistold []int
	}{
		"the older one is gone": {[]check.Story{story(2)}, nil},
		"both are gone":         {nil, []int{2}},
		"the newest is gone":    {[]check.Story{story(1)}, []int{2}},
		"kept twice":            {[]check.Story{story(2), story(2)}, []int{2}},
		"without an effect":     {[]check.Story{story(2), story(3)}, []int{3}},
		"without an end":        {[]check.Story{{Number: 2}}, []int{2}},
	} {
		got := check.Check(check.History{
			Sends:   []check.Send{{Number: 1, Verdict: check.Accepted, Stages: []string{"a"}}, {Number: 2, Verdict: check.Accepted, Stages: []string{"a"}}},
			Effects: map[string][]int{"a": {1, 2}},
			Journal: &check.Journal{Entrance: "door", Stories: map[string][]check.Story{"door": {story(2)}, "a": c.stories}, Trimmed: []string{"door", "a"}, WholeFrom: 2},
		})
		require.Equal(t, c.mistold, got.Mistold, name)
	}
}
