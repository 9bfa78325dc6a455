// Package carried passes the framework's source from the module's root package to scaffold. Only a package at the root
// can embed it, and that one exports nothing.
package carried

import "io/fs"

// Source holds the files of the framework, under their paths in the module, in a program that imports the root package.
var Source fs.FS
