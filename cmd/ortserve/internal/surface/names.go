// Package surface reads from the source what the module promises its users,
// for the test that records it.
package surface

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
)

// listedPackage is one result of `go list`.
type listedPackage struct {
	ImportPath, Name, Dir, Export string
	GoFiles, CgoFiles             []string
	Module                        struct {
		Path string
		Main bool
	}
}

func list(root string, args ...string) ([]listedPackage, error) {
	command := exec.Command("go", append([]string{"list", "-deps", "-json=ImportPath,Name,Dir,Export,GoFiles,CgoFiles,Module"}, args...)...)
	var complaints bytes.Buffer
	command.Dir, command.Stderr = root, &complaints
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w: %s", err, &complaints)
	}
	var packages []listedPackage
	for decoder := json.NewDecoder(bytes.NewReader(output)); decoder.More(); {
		var listed listedPackage
		if err := decoder.Decode(&listed); err != nil {
			return nil, err
		}
		packages = append(packages, listed)
	}
	return packages, nil
}

// GoNames has a line for each name, field and method that another module can
// use of the one at root. It leaves out what protoc generates.
func GoNames(root string) ([]string, error) {
	packages, err := list(root, "-export", "./...")
	if err != nil {
		return nil, err
	}
	exports := map[string]string{}
	for _, listed := range packages {
		exports[listed.ImportPath] = listed.Export
	}
	files := token.NewFileSet()
	compiled := importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	var lines []string
	for _, listed := range packages {
		if !listed.Module.Main || listed.Name == "main" || len(listed.GoFiles) == 0 || slices.Contains(strings.Split(listed.ImportPath, "/"), "internal") {
			continue
		}
		pkg, err := compiled.Import(listed.ImportPath)
		if err != nil {
			return nil, err
		}
		for _, name := range pkg.Scope().Names() {
			object := pkg.Scope().Lookup(name)
			if !object.Exported() || strings.HasSuffix(files.Position(object.Pos()).Filename, ".pb.go") {
				continue
			}
			for _, line := range (describer{pkg}).object(object) {
				lines = append(lines, fmt.Sprintf("go %s %s", strings.TrimPrefix(listed.ImportPath, listed.Module.Path+"/"), line))
			}
		}
	}
	return lines, nil
}

// describer writes types as its package's source would.
type describer struct{ pkg *types.Package }

func (d describer) object(object types.Object) []string {
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("%s const %s = %s", object.Name(), d.text(object.Type()), object.Val().ExactString())}
	case *types.TypeName:
		return d.declared(object)
	case *types.Func:
		return []string{object.Name() + " " + d.text(object.Type())}
	default:
		return []string{object.Name() + " var " + d.text(object.Type())}
	}
}

func (d describer) declared(object *types.TypeName) (lines []string) {
	name, t := object.Name(), object.Type()
	head := d.text(t) + " type "
	if object.IsAlias() {
		head = name + " type = " + d.text(types.Unalias(t)) + " "
	}
	switch underlying := t.Underlying().(type) {
	case *types.Struct:
		lines = append(lines, head+"struct")
		for i := range underlying.NumFields() {
			if field := underlying.Field(i); field.Exported() {
				line := fmt.Sprintf("%s.%s %s", name, field.Name(), d.text(field.Type()))
				if key, tagged := reflect.StructTag(underlying.Tag(i)).Lookup("json"); tagged {
					line += " json:" + key
				}
				lines = append(lines, line)
			}
		}
	case *types.Interface:
		if !underlying.IsMethodSet() {
			return []string{head + d.text(underlying)}
		}
		// One more method breaks those who implement it, so it changes this line.
		var methods []string
		for method := range underlying.Methods() {
			methods = append(methods, method.Name())
		}
		lines = append(lines, head+"interface{"+strings.Join(methods, ", ")+"}")
	default:
		lines = append(lines, head+d.text(underlying))
	}
	onValue := types.NewMethodSet(t)
	all := onValue
	if !types.IsInterface(t) {
		all = types.NewMethodSet(types.NewPointer(t))
	}
	for selection := range all.Methods() {
		if method := selection.Obj(); method.Exported() {
			line := fmt.Sprintf("%s.%s %s", name, method.Name(), d.text(method.Type()))
			if onValue.Lookup(method.Pkg(), method.Name()) == nil {
				line += " on a pointer"
			}
			lines = append(lines, line)
		}
	}
	return lines
}

// text leaves out the names of a function's parameters, which are free to change.
func (d describer) text(t types.Type) string {
	qualify := func(pkg *types.Package) string {
		if pkg == d.pkg {
			return ""
		}
		return pkg.Name()
	}
	signature, ok := t.(*types.Signature)
	if !ok {
		return types.TypeString(t, qualify)
	}
	var generic []string
	for parameter := range signature.TypeParams().TypeParams() {
		generic = append(generic, fmt.Sprintf("[%s %s]", parameter, d.text(parameter.Constraint())))
	}
	parameters, results := d.tuple(signature.Params()), d.tuple(signature.Results())
	if last := len(parameters) - 1; signature.Variadic() {
		parameters[last] = "..." + strings.TrimPrefix(parameters[last], "[]")
	}
	text := "func" + strings.Join(generic, "") + "(" + strings.Join(parameters, ", ") + ")"
	if len(results) > 1 {
		return text + " (" + strings.Join(results, ", ") + ")"
	}
	return strings.TrimSpace(text + " " + strings.Join(results, ""))
}

func (d describer) tuple(tuple *types.Tuple) (texts []string) {
	for variable := range tuple.Variables() {
		texts = append(texts, d.text(variable.Type()))
	}
	return texts
}
