package continuation

import (
	"context"
	"slices"
	"time"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/responses"
)

// Conversation is the conversation object, without its items.
type Conversation struct {
	ID        string
	CreatedAt int64
	// Metadata is a JSON object.
	Metadata []byte
}

// conversation is the content of a conversation's log.
type conversation struct {
	createdAt int64
	metadata  []byte
	items     []responses.Item // a deleted one is zero
	positions map[string]int   // of the others, by id
	// numbered is how many items were ever added. Ids are made from it.
	numbered int
	// size is of all records, and wasted of what has been deleted or replaced.
	size, wasted int
}

func newConversation() content { return &conversation{positions: map[string]int{}} }

func (c *conversation) apply(r record) error {
	c.size += r.size()
	switch r.kind {
	case kindConversation:
		if c.metadata != nil {
			c.wasted += r.size() - len(r.fields[2]) + len(c.metadata)
		}
		c.createdAt, c.numbered, c.metadata = number(r.fields[0]), int(number(r.fields[1])), r.fields[2]
	case kindItems:
		items, err := responses.DecodeItems(r.fields[1])
		if err != nil {
			return errDamaged
		}
		for _, item := range items {
			c.positions[item.ID], c.items = len(c.items), append(c.items, item)
		}
		c.numbered += len(items)
	case kindDeleted:
		if i, ok := c.positions[string(r.fields[0])]; ok {
			c.wasted += r.size() + len(responses.AppendItems(nil, c.items[i:i+1]))
			delete(c.positions, c.items[i].ID)
			c.items[i] = responses.Item{}
		}
	default:
		return errDamaged
	}
	return nil
}

func (c *conversation) item(id string) (responses.Item, bool) {
	i, ok := c.positions[id]
	if !ok {
		return responses.Item{}, false
	}
	return c.items[i], true
}

func (c *conversation) itemsExcept(id string) []responses.Item {
	return slices.DeleteFunc(slices.Clone(c.items), func(item responses.Item) bool { return item.ID == "" || item.ID == id })
}

// named returns a copy of items in which each has an id that no other has.
func (c *conversation) named(conversationID string, items []responses.Item) []responses.Item {
	items, taken := slices.Clone(items), make(map[string]bool, len(items))
	for i := range items {
		item := &items[i]
		if _, held := c.positions[item.ID]; item.ID == "" || held || taken[item.ID] {
			item.ID = responses.ItemID(item.Type, conversationID[len(conversationPrefix):], c.numbered+i)
		}
		taken[item.ID] = true
	}
	return items
}

func (c *conversation) header(metadata []byte) record {
	return newRecord(kindConversation, numberField(c.createdAt), numberField(c.numbered), metadata)
}

func itemsRecord(items []responses.Item) record {
	return newRecord(kindItems, numberField(len(items)), responses.AppendItems(nil, items))
}

// revise returns the change that sets the metadata and deletes an item, if one is
// named. It writes the log anew once half of it is waste.
func (c *conversation) revise(metadata []byte, deletedID string) change {
	switch {
	case c.wasted > c.size/2 || deletedID != "" && len(c.positions) == 1:
		return change{records: []record{itemsRecord(c.itemsExcept(deletedID)), c.header(metadata)}, replace: true, unbounded: true}
	case deletedID != "":
		return change{records: []record{newRecord(kindDeleted, []byte(deletedID))}, unbounded: true}
	default:
		return change{records: []record{c.header(metadata)}}
	}
}

// CreateConversation stores a new conversation. Metadata may be nil.
func (s *Store) CreateConversation(ctx context.Context, owner Owner, metadata []byte, items []responses.Item) (Conversation, error) {
	id, c := newConversationID(), conversation{createdAt: time.Now().Unix()}
	first := change{records: []record{c.header(metadata), itemsRecord(c.named(id, items))}, term: term{ttl: s.limits.TTL}}
	at, _ := conversationAt(id)
	j := s.lock(owner, at)
	defer s.unlock(j)
	err := s.update(ctx, j, func() (change, error) { return first, nil })
	return Conversation{id, c.createdAt, metadata}, err
}

// Conversation returns a conversation's own fields.
func (s *Store) Conversation(ctx context.Context, owner Owner, id string) (found Conversation, err error) {
	err = s.readConversation(ctx, owner, id, func(c *conversation) error {
		found = Conversation{id, c.createdAt, c.metadata}
		return nil
	})
	return found, err
}

// ConversationItems returns all items of a conversation, oldest first.
func (s *Store) ConversationItems(ctx context.Context, owner Owner, id string) (items []responses.Item, err error) {
	err = s.readConversation(ctx, owner, id, func(c *conversation) error {
		items = c.itemsExcept("")
		return nil
	})
	return items, err
}

// ConversationItem returns one item, or a *MissingItemError.
func (s *Store) ConversationItem(ctx context.Context, owner Owner, id, itemID string) (item responses.Item, err error) {
	err = s.readConversation(ctx, owner, id, func(c *conversation) error {
		var ok bool
		if item, ok = c.item(itemID); !ok {
			return &MissingItemError{}
		}
		return nil
	})
	return item, err
}

// AppendToConversation adds items, together, after all that are there by then.
// It returns them with their ids.
func (s *Store) AppendToConversation(ctx context.Context, owner Owner, id string, items []responses.Item) (added []responses.Item, err error) {
	_, err = s.updateConversation(ctx, owner, id, func(c *conversation) (change, error) {
		added = c.named(id, items)
		return change{records: []record{itemsRecord(added)}}, nil
	})
	return added, err
}

// SetConversationMetadata replaces a conversation's metadata.
func (s *Store) SetConversationMetadata(ctx context.Context, owner Owner, id string, metadata []byte) (Conversation, error) {
	return s.updateConversation(ctx, owner, id, func(c *conversation) (change, error) { return c.revise(metadata, ""), nil })
}

// DeleteConversationItem removes one item, or returns a *MissingItemError.
func (s *Store) DeleteConversationItem(ctx context.Context, owner Owner, id, itemID string) (Conversation, error) {
	return s.updateConversation(ctx, owner, id, func(c *conversation) (change, error) {
		if _, ok := c.item(itemID); !ok {
			return change{}, &MissingItemError{}
		}
		return c.revise(c.metadata, itemID), nil
	})
}

// DeleteConversation removes a conversation and its items.
func (s *Store) DeleteConversation(ctx context.Context, owner Owner, id string) error {
	at, ok := conversationAt(id)
	if !ok {
		return s.counted(ErrNotFound)
	}
	return s.counted(s.remove(ctx, owner, at))
}

func (s *Store) readConversation(ctx context.Context, owner Owner, id string, read func(*conversation) error) error {
	at, ok := conversationAt(id)
	if !ok {
		return s.counted(ErrNotFound)
	}
	j := s.lock(owner, at)
	defer s.unlock(j)
	// Renewed, so that it is still there when the turn that reads it ends.
	if err := s.renew(ctx, []*journal{j}, map[*journal][]term{j: {{ttl: s.limits.TTL}}}); err != nil {
		return err
	}
	if j.length == 0 {
		return s.counted(ErrNotFound)
	}
	return s.counted(read(j.content.(*conversation)))
}

func (s *Store) updateConversation(ctx context.Context, owner Owner, id string, plan func(*conversation) (change, error)) (Conversation, error) {
	at, ok := conversationAt(id)
	if !ok {
		return Conversation{}, s.counted(ErrNotFound)
	}
	j := s.lock(owner, at)
	defer s.unlock(j)
	err := s.update(ctx, j, func() (change, error) {
		if j.length == 0 {
			return change{}, ErrNotFound
		}
		c, err := plan(j.content.(*conversation))
		c.term.ttl = s.limits.TTL
		return c, err
	})
	c := j.content.(*conversation)
	return Conversation{id, c.createdAt, c.metadata}, s.counted(err)
}
