package sqlqueue

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/leasesoak/leasesoak/fabric"
)

// This file runs a claim_next that may take several tasks. Each row that names a task
// is one. A later statement runs once for each task if it uses a column of theirs,
// and otherwise once for them all.

// batchStep runs one statement, and returns an error if that ends the call.
func (a *attempt) batchStep(ctx context.Context, number int, next *Statement) (err error) {
	if slices.ContainsFunc(next.Parameters, a.differsByTask) {
		err = a.stepForEach(ctx, number, next)
	} else {
		err = a.stepForAll(ctx, number, next)
	}
	if err != nil || !next.last {
		return err
	}
	if len(a.tasks) == 0 || slices.ContainsFunc(a.tasks, func(task row) bool { return !task.hasTask() || task.isNull("token") }) {
		return errors.New("a row of the batch names no task, or grants no token")
	}
	return nil
}

func (a *attempt) differsByTask(parameter string) bool { return a.taskColumns[parameter] }

func (a *attempt) noteTaskColumns(reply *Reply) {
	if a.taskColumns == nil {
		a.taskColumns = map[string]bool{}
	}
	for _, field := range reply.Fields {
		a.taskColumns[field.Name] = true
	}
}

func (a *attempt) stepForAll(ctx context.Context, number int, next *Statement) error {
	reply, err := a.step(ctx, number, next)
	switch {
	case err != nil:
		return err
	case len(reply.Rows) > 1 || len(reply.Rows) == 1 && slices.ContainsFunc(reply.Fields, namesTask):
		a.noteTaskColumns(reply)
		earlier := a.tasks
		a.tasks = make([]row, len(reply.Rows))
		for i := range a.tasks {
			known, returned := a.common, reply.row(i)
			if same := slices.IndexFunc(earlier, returned.isSameTask); same >= 0 {
				known = earlier[same]
			}
			a.tasks[i] = known.with(returned)
		}
		return nil
	case reply.Counts == CountsWrites && !next.optional && slices.Contains(next.Parameters, ListOfIDs) && reply.Count != int64(len(a.tasks)):
		return fmt.Errorf("%s for a batch of %d, and did not say for which", a.quote(number, reply), len(a.tasks))
	case len(reply.Rows) == 1:
		a.common = a.common.with(reply.row(0))
		for i, task := range a.tasks {
			a.tasks[i] = task.with(reply.row(0))
		}
	}
	return nil
}

// stepForEach leaves a task out of the batch if the statement says no to it, as when
// a rival was quicker. Once an earlier statement has written, a no ends the whole call.
func (a *attempt) stepForEach(ctx context.Context, number int, next *Statement) error {
	mayDrop := a.wrote == 0
	var kept []row
	var denial error
	for _, task := range a.tasks {
		a.first = task
		reply, err := a.step(ctx, number, next)
		switch {
		case mayDrop && reply != nil && errors.Is(err, fabric.ErrEmpty):
			denial = err
		case err != nil:
			return err
		case len(reply.Rows) == 0:
			kept = append(kept, task)
		default:
			a.noteTaskColumns(reply)
			for i := range reply.Rows {
				kept = append(kept, task.with(reply.row(i)))
			}
		}
	}
	if len(kept) == 0 {
		return denial
	}
	a.tasks, a.first = kept, kept[0]
	return nil
}

func (a *attempt) ids() [][]byte {
	ids := make([][]byte, len(a.tasks))
	for i, task := range a.tasks {
		ids[i] = task.value("id")
	}
	return ids
}
