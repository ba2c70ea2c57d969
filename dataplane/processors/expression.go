package processors

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/vm"
	"github.com/tidwall/gjson"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/match"
)

// scope is what an expression can name.
type scope struct {
	Subject  string `expr:"subject"`
	Topic    string `expr:"topic"`
	QoS      int    `expr:"qos"`
	Retained bool   `expr:"retained"`
	// These three only reserve their names: lazyReads turns each use into a call.
	Payload any            `expr:"payload"`
	Text    string         `expr:"text"`
	Headers map[string]any `expr:"headers"`

	message *dataplane.Work
}

func (s *scope) read(path *match.Path) (any, error) {
	if err := s.message.JSON.Load(s.message.Payload); err != nil {
		return nil, err
	}
	return native(s.message.JSON.Get(*path)), nil
}

// The functions that lazyReads calls. An expression cannot spell their names.
const (
	readPayload = "read payload"
	readText    = "read text"
	readHeader  = "read header"
	readHeaders = "read headers"
)

type expression struct{ program *vm.Program }

func compileExpression(text string) (expression, error) {
	program, err := expr.Compile(text, expr.Env(&scope{}), expr.AsBool(), expr.Patch(lazyReads{}),
		expr.Function(readPayload, func(args ...any) (any, error) {
			return args[0].(*scope).read(args[1].(*match.Path))
		}),
		expr.Function(readText, func(args ...any) (any, error) {
			return string(args[0].(*scope).message.Payload), nil
		}, new(func(any) string)),
		expr.Function(readHeader, func(args ...any) (any, error) {
			if value, ok := args[0].(*scope).message.Header(args[1].(string)); ok {
				return value, nil
			}
			return nil, nil
		}),
		expr.Function(readHeaders, func(args ...any) (any, error) {
			all := map[string]any{}
			for _, h := range args[0].(*scope).message.Headers {
				all[h.Name] = h.Value
			}
			return all, nil
		}))
	return expression{program}, oneLine(err)
}

func (e expression) matches(m *dataplane.Work) (bool, error) {
	result, err := expr.Run(e.program, &scope{
		Subject: m.SubjectOrTopic(), Topic: m.Topic, QoS: int(m.QoS), Retained: m.Retain,
		message: m,
	})
	if err != nil {
		return false, fmt.Errorf("the expression failed: %w", oneLine(err))
	}
	return result == true, nil
}

// oneLine leaves out the copy of the expression, which may hold a secret, and bounds what a message can add.
func oneLine(err error) error {
	if located, ok := errors.AsType[*file.Error](err); ok {
		return fmt.Errorf("%.200s (line %d, column %d of the expression)", located.Message, located.Line, located.Column+1)
	}
	return err
}

// lazyReads rewrites payload.a.b and headers.a into calls that fetch just that
// value, so that nothing is decoded unless the expression gets to it. It sees a node after its children.
type lazyReads struct{}

func (lazyReads) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.IdentifierNode:
		switch n.Value {
		case "payload":
			patchCall(node, readPayload, &ast.ConstantNode{Value: new(match.Path)})
		case "text":
			patchCall(node, readText)
		case "headers":
			patchCall(node, readHeaders)
		}
	case *ast.MemberNode:
		call, isCall := n.Node.(*ast.CallNode)
		step, isConstant := stepOf(n.Property)
		if !isCall || !isConstant || n.Method {
			return
		}
		switch callee := call.Callee.String(); {
		case callee == readPayload:
			parent := call.Arguments[1].(*ast.ConstantNode).Value.(*match.Path)
			patchCall(node, readPayload, &ast.ConstantNode{Value: new(parent.Then(step))})
		case callee == readHeaders && !step.IsIndex:
			patchCall(node, readHeader, n.Property)
		}
	}
}

func stepOf(property ast.Node) (step match.Step, isConstant bool) {
	switch p := property.(type) {
	case *ast.StringNode:
		return match.Step{Key: p.Value}, p.Value != ""
	case *ast.IntegerNode:
		return match.Step{Key: strconv.Itoa(p.Value), IsIndex: true}, p.Value >= 0
	}
	return step, false
}

func patchCall(node *ast.Node, function string, args ...ast.Node) {
	call := &ast.CallNode{
		Callee:    &ast.IdentifierNode{Value: function},
		Arguments: append([]ast.Node{&ast.IdentifierNode{Value: "$env"}}, args...),
	}
	ast.Patch(node, call)
}

// native is gjson's Value, except that whole numbers stay exact.
func native(v gjson.Result) any {
	switch {
	case v.Type == gjson.Number:
		if whole, err := strconv.Atoi(v.Raw); err == nil {
			return whole
		}
	case v.IsArray():
		list := []any{}
		v.ForEach(func(_, element gjson.Result) bool {
			list = append(list, native(element))
			return true
		})
		return list
	case v.IsObject():
		object := map[string]any{}
		v.ForEach(func(key, member gjson.Result) bool {
			if _, repeated := object[key.Str]; !repeated { // a path finds the first too
				object[key.Str] = native(member)
			}
			return true
		})
		return object
	}
	return v.Value()
}
