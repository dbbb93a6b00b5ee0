// Prints the facts of the working folder, by go/types. The folder holds part of the module "cmd" of the Go release
// whose root is the argument.
package main

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

type definition struct {
	Key        string   `json:"key"`
	Path       string   `json:"path"`
	Name       string   `json:"name"`
	Owner      string   `json:"owner"`
	Line       int      `json:"line"`
	First      int      `json:"first"`
	Last       int      `json:"last"`
	IsFunction bool     `json:"is_function"`
	Overrides  []string `json:"overrides,omitempty"`
}

type use struct {
	Path    string   `json:"path"`
	Line    int      `json:"line"`
	Name    string   `json:"name"`
	IsCall  bool     `json:"is_call"`
	Targets []string `json:"targets"`
}

var (
	positions   = token.NewFileSet()
	parsed      = map[string]*ast.File{}
	judged      = map[string]bool{}
	definitions = map[token.Pos]*definition{}
	uses        = map[token.Pos]*use{}
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// Lines as they stand in the file, whatever a //line comment says.
func at(pos token.Pos) token.Position { return positions.PositionFor(pos, false) }

func keyOf(pos token.Pos) string { return fmt.Sprintf("%s:%d", at(pos).Filename, at(pos).Offset) }

func isOurs(pos token.Pos) bool { return pos.IsValid() && !filepath.IsAbs(at(pos).Filename) }

func with(keys []string, key string) []string {
	if slices.Contains(keys, key) {
		return keys
	}
	return append(keys, key)
}

// A system checks the packages as they are built for one GOOS.
type system struct {
	context  build.Context
	packages map[string]*types.Package
	methods  map[string][]*types.Func // Of the interfaces in the tree, by name.
	named    []*types.Named
}

func (s *system) Import(path string) (*types.Package, error) {
	if path == "unsafe" {
		return types.Unsafe, nil
	}
	if found, ok := s.packages[path]; ok {
		return found, nil
	}
	source := filepath.Join(s.context.GOROOT, "src")
	for _, root := range []string{"", source, source + "/cmd/vendor", source + "/vendor"} {
		folder := filepath.Join(root, path)
		if root == "" {
			if folder = strings.TrimPrefix(path, "cmd/"); folder == path {
				continue
			}
		}
		if found, err := s.context.ImportDir(folder, 0); err == nil {
			s.packages[path] = s.check(path, folder, found.GoFiles)
			return s.packages[path], nil
		}
	}
	return nil, fmt.Errorf("no package %s", path)
}

func (s *system) check(path, folder string, names []string) *types.Package {
	var files []*ast.File
	for _, name := range names {
		name = filepath.Join(folder, name)
		if parsed[name] == nil {
			parsed[name] = must(parser.ParseFile(positions, name, nil, parser.SkipObjectResolution))
		}
		files = append(files, parsed[name])
	}
	isOutside := filepath.IsAbs(folder)
	info := &types.Info{Defs: map[*ast.Ident]types.Object{}, Uses: map[*ast.Ident]types.Object{}}
	// What an error leaves without a type is reported as unresolved.
	config := types.Config{Importer: s, IgnoreFuncBodies: isOutside, Error: func(error) {}}
	checked, _ := config.Check(path, positions, files, info)
	if !isOutside {
		for _, file := range files {
			judged[at(file.Pos()).Filename] = true
			s.define(file, info)
			refer(file, info)
		}
	}
	return checked
}

// checkWithTests checks a package again with its own tests, and then those that import it.
func (s *system) checkWithTests(folder string) {
	found, err := s.context.ImportDir(folder, 0)
	if err != nil {
		return
	}
	path := "cmd/" + folder
	plain := must(s.Import(path))
	for _, imported := range found.XTestImports {
		must(s.Import(imported))
	}
	if len(found.TestGoFiles) > 0 {
		s.packages[path] = s.check(path, folder, slices.Concat(found.GoFiles, found.TestGoFiles))
	}
	s.check(path+"_test", folder, found.XTestGoFiles)
	s.packages[path] = plain
}

func (s *system) define(file *ast.File, info *types.Info) {
	add := func(name *ast.Ident, node ast.Node, owner string, isFunction bool) {
		if pos := name.Pos(); definitions[pos] == nil {
			first, last := at(node.Pos()).Line, at(node.End()).Line
			definitions[pos] = &definition{
				keyOf(pos), at(pos).Filename, name.Name, owner, at(pos).Line, first, last, isFunction, nil,
			}
		}
	}
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			owner := ""
			if node.Recv != nil {
				owner, _, _ = strings.Cut(strings.TrimPrefix(types.ExprString(node.Recv.List[0].Type), "*"), "[")
			}
			add(node.Name, node, owner, node.Body != nil)
		case *ast.ValueSpec:
			for _, name := range node.Names {
				if object := info.Defs[name]; object != nil && object.Parent() == object.Pkg().Scope() {
					if _, ok := object.Type().Underlying().(*types.Signature); ok {
						add(name, node, "", false)
					}
				}
			}
		case *ast.TypeSpec:
			if object := info.Defs[node.Name]; object != nil {
				if named, ok := object.Type().(*types.Named); ok && !types.IsInterface(named) {
					s.named = append(s.named, named)
				}
			}
		case *ast.InterfaceType:
			for _, field := range node.Methods.List {
				for _, name := range field.Names {
					if method, ok := info.Defs[name].(*types.Func); ok {
						add(name, field, "", false)
						s.methods[name.Name] = append(s.methods[name.Name], method)
					}
				}
			}
		}
		return true
	})
}

func calleeOf(expression ast.Expr) *ast.Ident {
	switch each := ast.Unparen(expression).(type) {
	case *ast.Ident:
		return each
	case *ast.SelectorExpr:
		return each.Sel
	case *ast.IndexExpr:
		return calleeOf(each.X)
	case *ast.IndexListExpr:
		return calleeOf(each.X)
	}
	return nil
}

func refer(file *ast.File, info *types.Info) {
	called := map[*ast.Ident]bool{}
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.CallExpr:
			called[calleeOf(node.Fun)] = true
		case *ast.Ident:
			object, pos := info.Uses[node], node.Pos()
			if _, isFunction := object.(*types.Func); !called[node] && !(isFunction && isOurs(object.Pos())) {
				break
			}
			if uses[pos] == nil {
				uses[pos] = &use{at(pos).Filename, at(pos).Line, node.Name, called[node], nil}
			}
			if object != nil && uses[pos].Targets == nil {
				uses[pos].Targets = []string{}
			}
			if object != nil && isOurs(object.Pos()) {
				uses[pos].Targets = with(uses[pos].Targets, keyOf(object.Pos()))
			}
		}
		return true
	})
}

// implement notes, for each method, those of the tree's interfaces through which it can be called.
func (s *system) implement() {
	for _, named := range s.named {
		pointer := types.NewPointer(named)
		for selection := range types.NewMethodSet(pointer).Methods() {
			method := definitions[selection.Obj().Pos()]
			for _, declared := range s.methods[selection.Obj().Name()] {
				wanted, ok := declared.Signature().Recv().Type().Underlying().(*types.Interface)
				if ok && method != nil && types.Implements(pointer, wanted) {
					method.Overrides = with(method.Overrides, keyOf(declared.Pos()))
				}
			}
		}
	}
}

func main() {
	for _, goos := range []string{"linux", "darwin", "windows"} {
		s := &system{context: build.Default, packages: map[string]*types.Package{}, methods: map[string][]*types.Func{}}
		s.context.GOROOT, s.context.GOOS, s.context.GOARCH, s.context.CgoEnabled = os.Args[1], goos, "amd64", false
		must(0, filepath.WalkDir(".", func(folder string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				s.checkWithTests(folder)
			}
			return err
		}))
		s.implement()
	}
	facts := map[string][]any{}
	for path := range judged {
		facts["paths"] = append(facts["paths"], path)
	}
	for _, each := range definitions {
		facts["definitions"] = append(facts["definitions"], each)
	}
	for _, each := range uses {
		facts["uses"] = append(facts["uses"], each)
	}
	must(0, json.NewEncoder(os.Stdout).Encode(facts))
}
