package continuation

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/internal/guard"
)

const (
	diskFile = "responses.db"

	// lockWait covers a process that is on its way out.
	lockWait = time.Second

	diskSweepEvery = time.Minute
)

// databases holds a folder's file open across reloads, as it has a lock.
var databases pool[string, *database]

// diskBackend is one store's use of a database.
type diskBackend struct{ *database }

// database is the bbolt file in a folder. It is opened on first use.
type database struct {
	dir string

	mu sync.Mutex
	db *bolt.DB

	jobs      chan *diskJob
	closed    chan struct{}
	committer sync.WaitGroup
}

// diskJob is a change that waits for a commit.
type diskJob struct {
	apply func(logTx) error
	done  chan error
}

func openDisk(dir string) (Backend, error) {
	dir, err := usableDir(dir)
	if err != nil {
		return nil, err
	}
	d, err := databases.acquire(dir, func() (*database, error) {
		return &database{dir: dir, jobs: make(chan *diskJob), closed: make(chan struct{})}, nil
	})
	return diskBackend{d}, err
}

// usableDir returns the one name of a folder that can be written to or created.
// It does not create it: root may be validating a config that another user runs.
func usableDir(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	resolved, err := filepath.EvalSymlinks(dir)
	if errors.Is(err, fs.ErrNotExist) && dir != filepath.Dir(dir) {
		parent, err := usableDir(filepath.Dir(dir))
		return filepath.Join(parent, filepath.Base(dir)), err
	}
	if err != nil {
		return "", err
	}
	// Only these faults stop a load. A full disk must not keep Caddy from starting.
	trial, err := os.CreateTemp(resolved, ".trial")
	if err == nil {
		return resolved, errors.Join(trial.Close(), os.Remove(trial.Name()))
	}
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOTDIR) {
		return "", fmt.Errorf("cannot write in %s: %w", dir, errors.Unwrap(err))
	}
	return resolved, nil
}

func (b diskBackend) Close() error { return databases.release(b.dir) }

func (d *database) open() (*bolt.DB, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	select {
	case <-d.closed:
		return nil, fs.ErrClosed
	default:
	}
	if d.db != nil {
		return d.db, nil
	}
	if err := os.MkdirAll(d.dir, 0o700); err != nil {
		return nil, err
	}
	path := filepath.Join(d.dir, diskFile)
	_, absent := os.Lstat(path)
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: lockWait, FreelistType: bolt.FreelistMapType})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("%s is %w", path, ErrInUse)
	}
	if err != nil {
		if errors.Is(absent, fs.ErrNotExist) {
			_ = os.Remove(path) // bbolt would refuse for ever what a full disk let it begin
		}
		return nil, fmt.Errorf("opening %s: %w", path, err)
	}
	d.db = db
	d.committer.Go(func() { d.commitUntilClosed(db) })
	return db, nil
}

func (d *database) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	close(d.closed)
	if d.db == nil {
		return nil
	}
	d.committer.Wait()
	return d.db.Close()
}

func (d *database) Read(_ context.Context, cursors []Cursor) ([][][]byte, error) {
	db, err := d.open()
	if err != nil {
		return nil, err
	}
	logs := make([][][]byte, len(cursors))
	var due []Cursor
	err = db.View(func(tx *bolt.Tx) error {
		t := logTx{tx, time.Now()}
		for i, c := range cursors {
			log := t.live(c.Key)
			if log == nil {
				continue
			}
			records := log.Cursor()
			for index, data := records.Seek(indexKey(uint64(c.From))); index != nil; index, data = records.Next() {
				logs[i] = append(logs[i], bytes.Clone(data))
			}
			if c.Renew > 0 && log.Sequence() < t.after(c.Renew-c.Renew/10) {
				due = append(due, c)
			}
		}
		return nil
	})
	if len(due) > 0 {
		// A full disk still serves reads, and the next write will report it.
		_ = d.submit(func(t logTx) error { return t.renew(due) })
	}
	return logs, err
}

func (d *database) Write(_ context.Context, w Write) (written bool, err error) {
	if _, err := d.open(); err != nil {
		return false, err
	}
	err = d.submit(func(t logTx) (err error) {
		written, err = t.write(w)
		return err
	})
	return written && err == nil, err
}

func (d *database) submit(apply func(logTx) error) error {
	job := &diskJob{apply, make(chan error, 1)}
	select {
	case d.jobs <- job:
		return <-job.done
	case <-d.closed:
		return fs.ErrClosed
	}
}

// commitUntilClosed gives one commit to all the jobs that came during the last.
// Unlike bbolt's own Batch, it never makes a lone writer wait for company.
func (d *database) commitUntilClosed(db *bolt.DB) {
	sweep := time.NewTimer(0)
	defer sweep.Stop()
	for {
		select {
		case job := <-d.jobs:
			batch := d.gather(job)
			err := commit(db, batch...)
			for _, job := range batch {
				job.done <- err
			}
		case <-sweep.C:
			sweep.Reset(sweepOnce(db))
		case <-d.closed:
			return
		}
	}
}

func (d *database) gather(first *diskJob) []*diskJob {
	for batch := []*diskJob{first}; ; {
		select {
		case job := <-d.jobs:
			batch = append(batch, job)
		default:
			return batch
		}
	}
}

func commit(db *bolt.DB, batch ...*diskJob) (err error) {
	defer guard.Recover(&err) // bbolt panics on a damaged file
	return db.Update(func(tx *bolt.Tx) error {
		for _, name := range [][]byte{logsBucket, expiriesBucket} {
			if _, err := tx.CreateBucketIfNotExists(name); err != nil {
				return err
			}
		}
		for _, job := range batch {
			if err := job.apply(logTx{tx, time.Now()}); err != nil {
				return err
			}
		}
		return nil
	})
}

// sweepOnce removes some expired logs, and returns how soon to do so again.
func sweepOnce(db *bolt.DB) time.Duration {
	// Removing takes free pages too, and a full disk may have enough for one log.
	for _, most := range []int{sweepBatch, 1} {
		if commit(db, &diskJob{apply: func(t logTx) error { return t.sweep(most) }}) == nil {
			return 0
		}
	}
	return diskSweepEvery
}
