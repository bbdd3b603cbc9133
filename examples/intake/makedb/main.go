// Makedb runs a file of SQL on a SQLite database, so that the example needs no sqlite3 command.
package main

import (
	"database/sql"
	"errors"
	"log"
	"os"

	_ "modernc.org/sqlite"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: makedb FILE.sql FILE.db")
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(source, target string) error {
	text, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	db, err := sql.Open("sqlite", target)
	if err != nil {
		return err
	}
	_, err = db.Exec(string(text))
	return errors.Join(err, db.Close())
}
