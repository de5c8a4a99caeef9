package mockmodel

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// title answers a side request, which must neither play the script nor look like its end.
const title = "A title"

// anthropic serves Claude Code, whose shell tool is Bash, and opencode, whose is bash.
func (m *Model) anthropic(body []byte) (events []object) {
	type tool struct{ Name string }
	var request struct {
		Model    string
		Tools    []tool
		Messages []struct{ Content json.RawMessage }
	}
	_ = json.Unmarshal(body, &request)
	var results []string
	for _, message := range request.Messages {
		var blocks []struct {
			Type    string
			Content json.RawMessage
		}
		_ = json.Unmarshal(message.Content, &blocks) // plain text has no blocks
		for _, block := range blocks {
			if block.Type == "tool_result" {
				results = append(results, string(block.Content))
			}
		}
	}

	block, delta, reason := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": title}, "end_turn"
	// A side request, as for a title, offers no shell.
	if i := slices.IndexFunc(request.Tools, func(t tool) bool { return strings.EqualFold(t.Name, "bash") }); i >= 0 {
		delta["text"] = Done
		if step, more := m.next(results); more {
			names := toolNames{"Bash", "command", "Write", "file_path", "mcp__%s__%s"}
			if request.Tools[i].Name == "bash" {
				names = opencodeTools()
			}
			name, input := step.call(names)
			block = object{"type": "tool_use", "id": fmt.Sprintf("toolu_%d", len(results)), "name": name, "input": object{}}
			delta, reason = object{"type": "input_json_delta", "partial_json": encode(input)}, "tool_use"
		}
	}
	usage := object{"input_tokens": 1, "output_tokens": 1}
	return []object{
		{"type": "message_start", "message": object{
			"id": fmt.Sprintf("msg_%d", len(request.Messages)), "type": "message", "role": "assistant", "model": request.Model, "content": []object{}, "usage": usage,
		}},
		{"type": "content_block_start", "index": 0, "content_block": block},
		{"type": "content_block_delta", "index": 0, "delta": delta},
		{"type": "content_block_stop", "index": 0},
		{"type": "message_delta", "delta": object{"stop_reason": reason}, "usage": usage},
		{"type": "message_stop"},
	}
}

// responses serves opencode and Codex, which falls back from WebSocket at once on a 426.
func (m *Model) responses(w http.ResponseWriter, r *http.Request, body []byte) {
	if r.Method != http.MethodPost {
		w.WriteHeader(http.StatusUpgradeRequired)
		return
	}
	var request struct {
		Text  struct{ Format json.RawMessage }
		Input []struct {
			Type   string
			Output json.RawMessage
		}
	}
	_ = json.Unmarshal(body, &request)
	var results []string
	for _, item := range request.Input {
		if strings.HasSuffix(item.Type, "_call_output") {
			results = append(results, string(item.Output))
		}
	}

	id, names := fmt.Sprintf("item_%d", len(results)), toolNames{shell: "exec_command", command: "cmd", server: "%[2]s"}
	isOpencode := strings.Contains(r.UserAgent(), "opencode")
	if isOpencode {
		names = toolNames{shell: "bash", command: "command"}
	}
	item := object{"type": "message", "role": "assistant", "id": id, "content": []object{{"type": "output_text", "text": Done}}}
	// Codex asks for a title in a format, and opencode with no shell on offer.
	if request.Text.Format != nil || isOpencode && !bytes.Contains(body, []byte(`"name":"bash"`)) {
		item["content"] = []object{{"type": "output_text", "text": title}}
	} else if step, more := m.next(results); more {
		name, input := step.call(names)
		item = object{"type": "function_call", "id": id, "call_id": id, "status": "completed", "name": name, "arguments": encode(input)}
		switch patch := "*** Begin Patch\n*** Add File: " + step.Write + "\n+x\n*** End Patch\n"; {
		case step.Code != "":
			item = object{"type": "custom_tool_call", "call_id": id, "name": "exec", "input": step.Code}
		case step.Server != "":
			item["namespace"] = "mcp__" + step.Server
		case step.Write != "" && isOpencode:
			item["name"], item["arguments"] = "apply_patch", encode(object{"patchText": patch})
		case step.Write != "":
			item = object{"type": "custom_tool_call", "call_id": id, "name": "apply_patch", "input": patch}
		}
	}
	response := object{"id": "resp_1", "created_at": 1, "model": "mock", "usage": object{"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}}
	events := []object{{"type": "response.created", "response": response}, {"type": "response.output_item.added", "output_index": 0, "item": item}}
	if content, isMessage := item["content"].([]object); isMessage && isOpencode { // which reads text only from deltas
		events = append(events, object{"type": "response.output_text.delta", "item_id": id, "delta": content[0]["text"]})
	}
	sendEvents(w, append(events, object{"type": "response.output_item.done", "output_index": 0, "item": item}, object{"type": "response.completed", "response": response})...)
}

// chatCompletions serves opencode.
func (m *Model) chatCompletions(w http.ResponseWriter, body []byte) {
	var request struct {
		Messages []struct {
			Role    string
			Content json.RawMessage
		}
	}
	_ = json.Unmarshal(body, &request)
	var results []string
	for _, message := range request.Messages {
		if message.Role == "tool" {
			results = append(results, string(message.Content))
		}
	}

	delta, reason := object{"role": "assistant", "content": Done}, "stop"
	if !bytes.Contains(body, []byte(`"name":"bash"`)) {
		delta["content"] = title
	} else if step, more := m.next(results); more {
		name, input := step.call(opencodeTools())
		call := object{"index": 0, "id": fmt.Sprintf("call_%d", len(results)), "type": "function", "function": object{"name": name, "arguments": encode(input)}}
		delta, reason = object{"role": "assistant", "tool_calls": []object{call}}, "tool_calls"
	}
	sendEvents(w, object{"id": "chat_1", "choices": []object{{"index": 0, "delta": delta, "finish_reason": reason}}})
}

func opencodeTools() toolNames { return toolNames{"bash", "command", "write", "filePath", "%s_%s"} }

// gemini serves the Gemini API, and Code Assist, which wraps the same messages.
func (m *Model) gemini(w http.ResponseWriter, path string, body []byte) {
	type contents []struct {
		Parts []struct{ FunctionResponse json.RawMessage }
	}
	var request struct {
		Contents contents
		Request  struct{ Contents contents }
	}
	_ = json.Unmarshal(body, &request)
	var results []string
	for _, content := range slices.Concat(request.Contents, request.Request.Contents) {
		for _, part := range content.Parts {
			if part.FunctionResponse != nil {
				results = append(results, string(part.FunctionResponse))
			}
		}
	}

	reply := func(part object) object {
		answer := object{"candidates": []object{{"content": object{"role": "model", "parts": []object{part}}, "finishReason": "STOP"}}}
		if strings.Contains(path, "v1internal") {
			return object{"response": answer}
		}
		return answer
	}
	if strings.HasSuffix(path, ":generateContent") { // the choice of a model
		sendJSON(w, reply(object{"text": encode(object{"reasoning": "scripted", "model_choice": "flash", "complexity_reasoning": "scripted", "complexity_score": 1})}))
		return
	}
	part := object{"text": Done}
	names, isOpencode := toolNames{"run_shell_command", "command", "write_file", "file_path", "mcp_%s_%s"}, bytes.Contains(body, []byte(`"name":"bash"`))
	if isOpencode {
		names = opencodeTools()
	}
	if isOpencode || bytes.Contains(body, []byte(`"name":"read_file"`)) { // which every mode offers, and no side request
		if step, more := m.next(results); more {
			name, input := step.call(names)
			part = object{"functionCall": object{"name": name, "args": input}}
		}
	}
	sendEvents(w, reply(part))
}

// toolNames are one agent's tools and their fields. server is a format for an MCP server and its tool.
type toolNames struct{ shell, command, write, path, server string }

// call spells a step for one agent.
func (s Step) call(names toolNames) (name string, input map[string]string) {
	switch {
	case s.Shell != "":
		return names.shell, map[string]string{names.command: s.Shell}
	case s.Write != "":
		return names.write, map[string]string{names.path: s.Write, "content": "x"}
	case s.Server != "":
		return fmt.Sprintf(names.server, s.Server, s.Tool), s.Input
	default:
		return s.Tool, s.Input
	}
}
