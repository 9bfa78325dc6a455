package store

import (
	"crypto/sha1"
	"embed"
	"encoding/hex"
	"path"
	"strings"
	"sync"
)

//go:embed lua
var sources embed.FS

// The scripts, each with the statuses that it can reply. layout.go has their arguments.
var (
	aloneScript       = load("alone", "ok", "gone")
	backfillScript    = load("backfill", "ok", "more", "wait")
	commitScript      = load("commit", "plain", "ok", "repeated", "late", "stale", "broken")
	controlScript     = load("control", "ok", "gone")
	cursorScript      = load("cursor", "ok", "stale")
	declareScript     = load("declare", "ok", "gone")
	declaredScript    = load("declared", "ok")
	destroyScript     = load("destroy", "ok", "taken")
	directoryScript   = load("directory", "ok")
	dueScript         = load("due", "ok", "taken")
	groupScript       = load("group", "ok", "more", "gone")
	ingestScript      = load("ingest", "plain", "ok", "repeated", "late", "stale", "broken", "moved")
	inspectScript     = load("inspect", "ok")
	joinScript        = load("join", "ok", "taken", "stale")
	journalScript     = load("journal", "ok")
	leaveScript       = load("leave", "ok", "more")
	markersScript     = load("markers", "ok")
	outboxScript      = load("outbox", "ok")
	pageScript        = load("page", "ok", "gone")
	purgeScript       = load("purge", "ok", "more", "gone")
	raiseScript       = load("raise", "ok", "taken")
	registerScript    = load("register", "ok")
	reshapeScript     = load("reshape", "ok", "busy")
	ringScript        = load("ring", "ok")
	scanScript        = load("scan", "ok")
	takeScript        = load("take", "ok", "gone")
	timerScript       = load("timer", "ok", "gone")
	touchScript       = load("touch")
	unsettledScript   = load("unsettled", "ok", "busy")
	unsubscribeScript = load("unsubscribe", "ok", "gone", "taken")
	upkeepScript      = load("upkeep", "ok", "more")
	withdrawScript    = load("withdraw", "ok")
)

// A script is put together on its first use, so that a command of the command line starts without that work.
type script struct {
	name        string // of its file
	source, sha func() string
	statuses    []string
}

func load(name string, statuses ...string) *script {
	source := sync.OnceValue(func() string {
		var text strings.Builder
		expand(&text, "lua/"+name+".lua", map[string]bool{})
		return text.String()
	})
	sha := sync.OnceValue(func() string {
		sum := sha1.Sum([]byte(source()))
		return hex.EncodeToString(sum[:])
	})
	return &script{name: name + ".lua", statuses: statuses, source: source, sha: sha}
}

// expand writes a file without its comments, and each file that it includes once.
func expand(out *strings.Builder, file string, seen map[string]bool) {
	if seen[file] {
		return
	}
	seen[file] = true
	text, err := sources.ReadFile(file)
	if err != nil {
		panic(err) // the files are compiled in
	}
	for line := range strings.Lines(string(text)) {
		if name, ok := strings.CutPrefix(line, "--- @include "); ok {
			expand(out, path.Join("lua/lib", strings.TrimSpace(name)+".lua"), seen)
		} else if !strings.HasPrefix(strings.TrimSpace(line), "--") {
			out.WriteString(line)
		}
	}
}

// command is the script's EVALSHA with the given layout of arguments. Its second key
// is the guard that lua/lib/base.lua explains.
func (sc *script) command(shard Shard, layout any) []any {
	command := append(make([]any, 0, 12), "EVALSHA", sc.sha(), 2, string(shard), shard.guard())
	return appendFields(command, layout)
}

// withSource turns the script's EVALSHA into an EVAL, for a server that does not have it yet.
func (sc *script) withSource(command []any) []any {
	return append([]any{"EVAL", sc.source()}, command[2:]...)
}
