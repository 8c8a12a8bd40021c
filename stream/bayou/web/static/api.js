// Asking the server. The token stays in this tab, and no cookie lets another page borrow it.

/** A refusal with its HTTP status, or with none, silence. */
export class Failure extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem("token") !== null;
export const setToken = (token) => sessionStorage.setItem("token", token.trim().replace(/[^ -~]/g, "?"));

export async function ask(path, { body, patience = 60_000 } = {}) {
  const headers = hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem("token")}` } : {};
  const request = body
    ? { method: "POST", body, headers: { ...headers, "Content-Type": "application/json" } }
    : { headers };
  let response, answer;
  try {
    response = await fetch(path, { ...request, signal: AbortSignal.timeout(patience) });
    answer = await response.json();
  } catch {
    throw new Failure(null, "The server does not answer");
  }
  if (!response.ok) throw new Failure(response.status, answer.error);
  return answer;
}
