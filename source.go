package eilbote

import (
	"embed"

	"github.com/eilbote/eilbote/internal/scaffold/carried"
)

// source lets "eilbote new" give a service the framework even if no published version matches the command's.
//
//go:embed LICENSE go.mod go.sum broker console framework internal listener message tx
var source embed.FS

func init() { carried.Source = source }
