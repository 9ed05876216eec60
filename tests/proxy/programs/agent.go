// An agent with no SDK and no telemetry. With WRAP set, it speaks the proxy's protocol for tools.
package main

import (
	"bytes"
	"encoding/json"
	"log"
	"net/http"
	"os"
)

type object = map[string]any

func post(url string, body any) (answer object) {
	data, _ := json.Marshal(body)
	response, err := http.Post(url, "application/json", bytes.NewReader(data))
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	if json.NewDecoder(response.Body).Decode(&answer) != nil || response.StatusCode != 200 {
		log.Fatal(answer)
	}
	return answer
}

func weather() any {
	os.WriteFile("ran.txt", []byte("weather\n"), 0o600)
	return object{"degrees": 18}
}

func wrapped(protocol string, arguments any) any {
	decision := post(protocol+"/calls", object{"name": "weather", "arguments": arguments})
	switch decision["action"] {
	case "return":
		return decision["value"]
	case "throw":
		log.Fatal(decision["error"])
	}
	value := weather()
	post(protocol+"/calls/"+decision["id"].(string), object{"value": value})
	return value
}

func main() {
	protocol, wraps := os.Getenv("OTELREPLAY_PROXY")+"/otelreplay/v1", os.Getenv("WRAP") != ""
	if wraps {
		post(protocol+"/tools", object{"names": []string{"weather"}})
	}
	messages := []any{object{"role": "user", "content": "How warm is it?"}}
	tools := []any{object{"type": "function", "function": object{"name": "weather"}}}
	for {
		request := object{"model": "gpt-4o", "messages": messages, "tools": tools}
		answer := post(os.Getenv("OPENAI_BASE_URL")+"/chat/completions", request)
		message := answer["choices"].([]any)[0].(object)["message"].(object)
		asked, ok := message["tool_calls"].([]any)
		if !ok {
			return
		}
		call := asked[0].(object)
		var value any
		if wraps {
			value = wrapped(protocol, json.RawMessage(call["function"].(object)["arguments"].(string)))
		} else {
			value = weather()
		}
		result, _ := json.Marshal(value)
		messages = append(messages, message, object{"role": "tool", "tool_call_id": call["id"], "content": string(result)})
	}
}
