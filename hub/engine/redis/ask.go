package redis

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/redis/rueidis"

	"github.com/sluice/sluice/hub/engine"
)

// maxAsked is how many questions may await one node's answer. Those that are not paced then come to 4 MB at most.
const maxAsked = 1024

var errAskedTooMuch = fmt.Errorf("%w: another node is behind with its answers", engine.ErrUnavailable)

// nodes implements engine.Nodes. A node's id outlasts its connections, as its sessions do.
type nodes struct {
	*node
	self string

	mu      sync.Mutex
	count   int64
	asked   map[string]int         // questions that wait, by node
	answers map[string]chan string // by the question's number
}

func newNodes(n *node) *nodes {
	return &nodes{node: n, self: engine.NewNodeID(), asked: map[string]int{}, answers: map[string]chan string{}}
}

func (n *nodes) Self() string { return n.self }

func (n *nodes) Ask(node string, question engine.Question) ([]byte, error) {
	if len(question.Body) > engine.MaxQuestion {
		return nil, fmt.Errorf("%w: a question may be %d bytes, and this one is %d", engine.ErrTooLarge, engine.MaxQuestion, len(question.Body))
	}
	if node == n.self {
		return n.receiver.Answer(question), nil
	}
	c := n.current.Load()
	if err := c.checkAlive(); err != nil {
		return nil, err
	}
	number, answer := n.begin(node)
	if answer == nil {
		return nil, errAskedTooMuch
	}
	defer n.end(node, number)
	deadline := time.After(engine.AskTimeout)
	sent := c.paceIfLarge(1, len(question.Body))
	listeners, err := c.sendControl(oneNode+node, controlAsk, c.id+" "+number+" "+question.Topic+" "+string(question.Body)).AsInt64()
	if sent.finish(nil); err != nil {
		return nil, c.translate(err)
	} else if listeners == 0 {
		return nil, engine.ErrNoNode
	}
	select {
	case text := <-answer:
		return []byte(text), nil
	case <-deadline:
		return nil, errNodeSilent
	case <-c.alive.Done():
		return nil, errDown
	}
}

// begin returns no channel if the node has too many questions already. So one that is stuck holds up no questions for the others.
func (n *nodes) begin(node string) (number string, answer chan string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.asked[node] >= maxAsked {
		return "", nil
	}
	n.asked[node]++
	n.count++
	number, answer = decimal(n.count), make(chan string, 1)
	n.answers[number] = answer
	return number, answer
}

func (n *nodes) end(node, number string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.answers, number)
	if n.asked[node]--; n.asked[node] == 0 {
		delete(n.asked, node)
	}
}

func (n *nodes) onAnswer(detail string) {
	number, text, _ := strings.Cut(detail, " ")
	n.mu.Lock()
	defer n.mu.Unlock()
	select {
	case n.answers[number] <- text:
	default: // it has come too late
	}
}

// answerQuestions sends the small answers together. A large one waits for its turn alone, since that turn
// comes through the dispatcher, which may be waiting for this goroutine.
func (c *connection) answerQuestions(details []string) {
	var small []rueidis.Completed
	for _, detail := range details {
		fields := strings.SplitN(detail, " ", 4)
		if len(fields) < 4 {
			continue
		}
		answer := c.receiver.Answer(engine.Question{Topic: fields[2], Body: []byte(fields[3])})
		asker, reply := oneNode+fields[0], fields[1]+" "+string(answer)
		if len(answer) < largeMessage {
			small = append(small, c.evalCommand(controlScript, []string{asker, controlAnswer + " " + reply}))
			continue
		}
		c.tasks.Go(func() {
			defer c.pace(len(reply)).finish(nil)
			c.logError(c.sendControl(asker, controlAnswer, reply).Error())
		})
	}
	for _, result := range c.commands.DoMulti(context.Background(), small...) {
		if isNoScript(result) { // its asker gets an error, and the next does not
			c.logError(c.loadScripts())
			return
		}
		c.logError(result.Error())
	}
}
