package rig

import "runtime"

// A thread stays in a namespace of its own. The files and sockets that it opens,
// and the processes that it starts, belong to that namespace.
type thread chan func()

func newThread(unshare func() error) (thread, error) {
	jobs := make(thread)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with this goroutine
		for job := range jobs {
			job()
		}
	}()
	if err := jobs.do(unshare); err != nil {
		close(jobs)
		return nil, err
	}
	return jobs, nil
}

func (t thread) do(job func() error) error {
	result := make(chan error)
	t <- func() { result <- job() }
	return <-result
}
