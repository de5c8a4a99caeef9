package link

import "sync"

// Forward serves one OpStart from another of the caller's processes, by passing it on after edit.
func (c *Client) Forward(from Link, edit func(*Command)) {
	var theirs []Stream
	defer func() { closeAll(theirs) }()
	for range 4 {
		stream, err := from.Accept()
		if err != nil {
			return
		}
		theirs = append(theirs, stream)
	}
	request, err := Receive[Request](theirs[0])
	if err != nil || request.Op != OpStart || request.Command == nil {
		return
	}
	edit(request.Command)
	ours, err := c.open(request, 3)
	defer closeAll(ours)
	if err != nil {
		return
	}
	var joined sync.WaitGroup
	for i := range ours {
		joined.Go(func() { Join(ours[i], theirs[i]) })
	}
	joined.Wait()
}
