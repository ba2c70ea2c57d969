package replica

import (
	"errors"
	"slices"
	"sync"

	"github.com/hashicorp/raft"
)

const (
	// pieceBytes leaves room for raft-boltdb's envelope, whose buffer would otherwise double past 16 KiB.
	pieceBytes = 16<<10 - 256
	// pieceBits are the low bits of a key, which number the pieces of one entry.
	pieceBits = 16
)

// pieces stores each entry's data in pieces, under consecutive keys. bbolt
// keeps up to four values of any size in its last leaf, and writes them all
// again with each append: whole entries would reach the disk three times over.
type pieces struct {
	store raft.LogStore
	// deleting keeps a reader from taking half an entry for a whole one.
	deleting sync.RWMutex
}

func (p *pieces) FirstIndex() (uint64, error) {
	key, err := p.store.FirstIndex()
	return key >> pieceBits, err
}

func (p *pieces) LastIndex() (uint64, error) {
	key, err := p.store.LastIndex()
	return key >> pieceBits, err
}

func (p *pieces) StoreLog(entry *raft.Log) error { return p.StoreLogs([]*raft.Log{entry}) }

// StoreLogs is one transaction. An entry's last piece is short, if need be empty.
func (p *pieces) StoreLogs(entries []*raft.Log) error {
	var all []*raft.Log
	for _, entry := range entries {
		piece, rest := *entry, entry.Data
		for piece.Index <<= pieceBits; ; piece = (raft.Log{Index: piece.Index + 1}) {
			size := min(len(rest), pieceBytes)
			piece.Data, rest = rest[:size], rest[size:]
			if all = append(all, new(piece)); size < pieceBytes {
				break
			}
		}
	}
	return p.store.StoreLogs(all)
}

var errPieceMissing = errors.New("a part of a log entry is missing")

func (p *pieces) GetLog(index uint64, entry *raft.Log) error {
	p.deleting.RLock()
	defer p.deleting.RUnlock()
	key := index << pieceBits
	if err := p.store.GetLog(key, entry); err != nil {
		return err
	}
	entry.Index >>= pieceBits
	parts := [][]byte{entry.Data}
	for len(parts[len(parts)-1]) == pieceBytes {
		var piece raft.Log
		if err := p.store.GetLog(key+uint64(len(parts)), &piece); errors.Is(err, raft.ErrLogNotFound) {
			return errPieceMissing // which must not pass for the end of the log
		} else if err != nil {
			return err
		}
		parts = append(parts, piece.Data)
	}
	if len(parts) > 1 {
		entry.Data = slices.Concat(parts...)
	}
	return nil
}

func (p *pieces) DeleteRange(first, last uint64) error {
	p.deleting.Lock()
	defer p.deleting.Unlock()
	return p.store.DeleteRange(first<<pieceBits, (last+1)<<pieceBits-1)
}
