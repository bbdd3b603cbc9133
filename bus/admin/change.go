package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/waypost-bus/waypost/bus/config"
	"github.com/waypost-bus/waypost/bus/engine"
	"github.com/waypost-bus/waypost/bus/loader"
	"github.com/waypost-bus/waypost/bus/revision"
)

// Changed is what an operation did to the definition, or in a dry run would do.
type Changed struct {
	Revision    int                 `json:"revision"` // that runs now
	Differences []config.Difference `json:"differences"`
	Notes       []string            `json:"notes,omitempty"`
}

// change is one step to another definition.
type change struct {
	revision.Revision
	title   string // stands for the definition in errors
	modules loader.Modules
	dryRun  bool
	vetted  bool     // it is from the bus's own file, or has run before
	retire  []string // see engine.Change
	again   bool     // it is the current revision, so nothing is committed
	refill  func(context.Context) (paused []string, err error)
}

// change is the one way that a definition comes to run. It runs exclusively.
func (s *Service) change(ctx context.Context, c change) (out Changed, err error) {
	out.Differences = config.Compare(s.history.Current().Definition, c.Definition)
	c.again = c.again || len(out.Differences) == 0 && s.history.Current().Number > 0 && !c.Restore && c.retire == nil
	if !c.vetted && !c.again {
		if err := s.checkSecrets(ctx, c.Definition, c.title); err != nil {
			return out, err
		}
	}
	cfg, err := c.Definition.Config(c.title, s.bus, s.file.Dir)
	if err == nil && !c.again {
		err = cfg.CheckMembers()
	}
	if out.Revision = s.history.Current().Number; err != nil || c.again && c.refill == nil && s.cluster != nil { // whose members run it already
		return out, err
	}
	warnings := usersNotes(s.engine.Setup().Config, cfg)
	var audited *Audited
	c.User, c.Member = author(ctx), s.member()
	if !c.dryRun {
		defer func() { s.warn(s.history.Prune(ctx)) }()
		if err := s.history.AddModules(ctx, c.Definition, c.modules); err != nil {
			return out, err
		}
	}
	lost, err := s.switchAll(ctx, engine.Change{
		Config: cfg, Modules: c.modules.Or(s.history.Module), Release: c.Releasing, Retire: c.retire, Discard: c.Discard, DryRun: c.dryRun, Refill: c.refill,
		Finish: s.history.Finish,
		Commit: func(life context.Context, releasing []string) (err error) {
			if c.Releasing = releasing; c.again {
				return nil
			}
			if audited, err = s.begin(ctx, "%s", c.Summary); err != nil {
				return err
			}
			return s.history.Commit(life, c.Revision)
		},
	}, c.title)
	if out.Revision = s.history.Current().Number; audited != nil {
		err = s.finish(ctx, audited, err, "revision %d: %s", out.Revision, cmp.Or(summarize(out.Differences), "the same definition"))
	}
	if err != nil {
		return out, err
	}
	for _, o := range lost {
		note := "discarded %s %s"
		if o.Stays && c.Discard {
			continue
		} else if c.dryRun && c.Discard {
			note = "would discard %s %s"
		} else if c.dryRun {
			note = "would be refused without --discard, for %s %s"
		}
		out.Notes = append(out.Notes, fmt.Sprintf(note, english.Plural(o.Count, "message", ""), o.Where))
	}
	if out.Notes = append(out.Notes, warnings...); c.dryRun {
		return out, nil
	}
	for _, note := range out.Notes {
		s.log.Warn(note)
	}
	return out, nil
}

func (s *Service) warn(err error) {
	if err != nil && !errors.Is(err, context.Canceled) {
		s.log.Warn("old revisions stay for now", "error", err)
	}
}

// summarize names the first few tables.
func summarize(diffs []config.Difference) string {
	const most = 5
	var words []string
	for _, d := range diffs[:min(most, len(diffs))] {
		words = append(words, d.Table+" "+d.Change)
	}
	if len(diffs) > most {
		words = append(words, fmt.Sprintf("%d more", len(diffs)-most))
	}
	return english.WordSeries(words, "and")
}

// Start says how a bus takes its file when it starts.
type Start struct {
	Discard bool
	Whole   bool // make the bus equal to the file
}

// Begin runs the stored definition, with what has changed in the bus's file.
func (s *Service) Begin(ctx context.Context, how Start) error {
	cfg, modules, err := s.read(ctx, s.file)
	if err != nil {
		return err
	}
	done, err := s.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer done()
	if s.cluster != nil {
		if !s.cluster.View().Own.Ready { // as it may be from an earlier try
			err = s.join(ctx, how.Discard)
		}
	} else if interrupted, failure := s.history.Interrupted(ctx); failure != nil {
		err = failure
	} else if interrupted {
		err = s.finishInterrupted(ctx, how.Discard)
	}
	if err != nil {
		return err
	}
	s.removeRestored()
	if _, err := s.reload(ctx, s.file, cfg, modules, how); err != nil {
		return err
	}
	if s.cluster != nil && !s.cluster.View().Own.Ready { // it has made the first revision
		if err := s.engine.Join(ctx); err != nil {
			return err
		}
	}
	if s.Go(s.sample); s.cluster != nil {
		s.engine.Admit()
		s.Go(s.stay)
	}
	return nil
}

func (s *Service) finishInterrupted(ctx context.Context, giveUp bool) error {
	c := change{Revision: s.history.Current(), title: "the stored definition", again: true}
	c.Discard = true // what is in the way now is its own unfinished work
	if c.Restore && giveUp {
		s.log.Warn("gave up the interrupted restore, and its messages")
		c.refill = func(context.Context) ([]string, error) { return nil, nil }
	} else if c.Restore {
		if _, _, _, err := s.checkBackup(); err != nil {
			return fmt.Errorf("a restore was interrupted, and cannot be done again (%w): put the backup at %s, or start with no messages by `waypost run --discard`", err, s.restoring())
		}
		s.log.Info("finishing an interrupted restore; `waypost run --discard` would give it up")
		c.refill = s.refill
	}
	_, err := s.change(ctx, c)
	return err
}

// Reload applies the tables and modules that have changed in the bus's file
// since it was last applied, and logs what else differs.
func (s *Service) Reload(ctx context.Context, file config.File, how Start) (Changed, error) {
	cfg, modules, err := s.read(ctx, file)
	if err != nil {
		return Changed{}, err
	}
	done, err := s.exclusively(ctx)
	if err != nil {
		return Changed{}, err
	}
	defer done()
	return s.reload(ctx, file, cfg, modules, how)
}

func (s *Service) read(ctx context.Context, file config.File) (*config.Config, loader.Modules, error) {
	cfg, err := file.Config()
	if err != nil {
		return nil, nil, err
	}
	modules, err := s.engine.Loader.Read(ctx, cfg)
	return cfg, modules, err
}

func (s *Service) reload(ctx context.Context, file config.File, cfg *config.Config, modules loader.Modules, how Start) (Changed, error) {
	applied, ever, err := s.history.Applied(ctx)
	if err != nil {
		return Changed{}, err
	}
	current, def := s.history.Current(), cfg.Definition
	if !ever && current.Number > 0 && s.cluster != nil { // a new member's file must not undo what has changed since it was written
		applied = def
	}
	if !how.Whole {
		def = config.Merge(current.Definition, applied, def)
	}
	rest := config.Compare(def, cfg.Definition)
	out, err := s.change(ctx, change{
		Revision: revision.Revision{Summary: "run " + file.Name, Definition: def, Releasing: s.releasing(), Discard: how.Discard},
		title:    file.Name + ", with the changes made to the running bus", modules: modules, vetted: len(rest) == 0,
	})
	if err != nil && len(rest) > 0 && ctx.Err() == nil {
		err = fmt.Errorf("%w\nthe stored definition differs from %s in %s: `waypost run --apply` makes it equal to the file", err, file.Name, tables(rest))
	}
	if err != nil {
		return out, err
	}
	if len(rest) > 0 {
		s.log.Warn("the bus differs from its file; `waypost apply --dry-run` shows how", "file", file.Name, "in", tables(rest))
	}
	for _, note := range s.busNotes(cfg) {
		s.log.Warn(note)
	}
	return out, s.history.SetApplied(ctx, cfg.Definition)
}

// releasing is the stored list at a start. After that, the engine knows better.
func (s *Service) releasing() []string {
	if s.engine.Setup().Plan == nil {
		return s.history.Current().Releasing
	}
	return nil
}

func tables(diffs []config.Difference) string {
	diffs = slices.Clone(diffs)
	for i := range diffs {
		diffs[i].Table, diffs[i].Change = "the", diffs[i].Table
	}
	return summarize(diffs)
}

func (s *Service) busNotes(cfg *config.Config) (notes []string) {
	for _, edit := range config.CompareKeys(s.bus.Written, cfg.Bus.Written) {
		notes = append(notes, fmt.Sprintf("%s in [bus] differs from the running bus, which reads that table only from its own file, when it starts", edit.Key))
	}
	if len(cfg.Bus.Members) > 0 && !reflect.DeepEqual(s.bus.Members, cfg.Bus.Members) {
		notes = append(notes, "[[member]] differs from the running bus, whose members read those tables only from their own files, when they start")
	}
	return notes
}
