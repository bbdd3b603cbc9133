package config

import (
	"maps"
	"slices"
)

// Difference is how one table differs between two definitions.
type Difference struct {
	Table  string `json:"table"`  // such as: queue "orders"
	Change string `json:"change"` // Added, Removed or Changed
	Keys   []Edit `json:"keys,omitempty"`
}

// The values of Difference.Change.
const (
	Added   = "added"
	Removed = "removed"
	Changed = "changed"
)

// Edit is one key's values as TOML. "" is absent.
type Edit struct {
	Key string `json:"key"`
	Old string `json:"old,omitempty"`
	New string `json:"new,omitempty"`
}

// everyTable returns one table for each kind and name in any of defs.
func everyTable(defs ...Definition) Definition {
	all := slices.Concat(defs...)
	slices.SortFunc(all, compareTables)
	return slices.CompactFunc(all, func(a, b Table) bool { return compareTables(a, b) == 0 })
}

// Compare lists what must change to make one definition into another. It shows no password.
func Compare(from, to Definition) (diffs []Difference) {
	for _, t := range everyTable(from, to) {
		old, had := from.Find(t.Kind, t.Name)
		now, has := to.Find(t.Kind, t.Name)
		d := Difference{Table: t.String(), Change: Changed, Keys: CompareKeys(old.Keys, now.Keys)}
		for i, edit := range d.Keys {
			d.Keys[i].Old, d.Keys[i].New = hide(edit.Key, edit.Old), hide(edit.Key, edit.New)
		}
		if old.Module != now.Module {
			d.Keys = slices.Insert(d.Keys, 0, Edit{Key: "module", Old: old.Module.shown(), New: now.Module.shown()})
		}
		switch {
		case !had:
			d.Change = Added
		case !has:
			d.Change = Removed
		case len(d.Keys) == 0:
			continue
		}
		diffs = append(diffs, d)
	}
	return diffs
}

func (m Module) shown() string {
	if m.Path == "" {
		return ""
	}
	return m.String()
}

// CompareKeys lists the keys that differ.
func CompareKeys(from, to Keys) (edits []Edit) {
	all := maps.Collect(maps.All(from))
	maps.Copy(all, to)
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if from[key] != to[key] {
			edits = append(edits, Edit{Key: key, Old: from[key], New: to[key]})
		}
	}
	return edits
}

// Merge returns running with the tables, keys and modules that differ between base and edited.
func Merge(running, base, edited Definition) (merged Definition) {
	for _, t := range everyTable(running, edited) {
		was, wasThere := base.Find(t.Kind, t.Name)
		is, isThere := edited.Find(t.Kind, t.Name)
		t, keep := running.Find(t.Kind, t.Name)
		edits := CompareKeys(was.Keys, is.Keys)
		if wasThere != isThere || !keep && (len(edits) > 0 || was.Module != is.Module) {
			t, keep = is, isThere
		}
		for _, edit := range edits {
			t.where = is.where
			if delete(t.Keys, edit.Key); edit.New != "" {
				t.Keys[edit.Key] = edit.New
			}
		}
		if was.Module != is.Module {
			t.Module, t.where = is.Module, is.where
		}
		if keep {
			merged = append(merged, t)
		}
	}
	return merged
}
