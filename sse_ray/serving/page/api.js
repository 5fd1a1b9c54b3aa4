// Talking to the service. The key lasts as long as the tab, and never enters the address.
export class KeyRefused extends Error {}

export async function request(path, options = {}) {
  const key = sessionStorage.getItem("key");
  if (/[^ -~]/.test(key ?? "")) throw new KeyRefused(); // No header could carry it.
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(path, { ...options, headers }).catch(() => Promise.reject(new Error("the service cannot be reached")));
  if (response.status === 401) throw new KeyRefused();
  if (!response.ok) throw new Error((await response.json().catch(() => ({}))).detail ?? `the service replied with status ${response.status}`);
  return response;
}

export async function fetchAnswer(body, signal, onRound = () => {}) {
  const response = await request("v1/answer", { method: "POST", body: JSON.stringify({ ...body, stream: true }), signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let pending = "", part; !(part = await reader.read()).done; ) {
    const blocks = (pending + part.value).split("\n\n");
    pending = blocks.pop();
    for (const [name, line] of blocks.map((block) => block.split("\n"))) {
      const data = JSON.parse(line.slice("data: ".length));
      if (name === "event: error") throw new Error(data.error.message);
      if (name === "event: answer") return data;
      onRound(data);
    }
  }
  throw new Error("the connection closed before the answer came");
}
