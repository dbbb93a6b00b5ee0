// Offers the organisations' members in a field for a host login. A login can be typed whether or not they arrive.

for (const field of document.querySelectorAll("[data-members]")) {
  const offer = async () => {
    const answer = await fetch(field.dataset.members).catch(() => null);
    if (!answer?.ok || answer.redirected) return;
    const list = Object.assign(document.createElement("datalist"), { id: `${field.id}-members` });
    for (const { login, name } of (await answer.json()).members) list.append(new Option(name || login, login));
    field.after(list);
    field.setAttribute("list", list.id);
  };
  field.addEventListener("focus", offer, { once: true });
}
