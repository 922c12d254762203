// demos/page.ts
var byId = (id) => document.getElementById(id);

// demos/start.ts
byId("url").textContent = new URL("api/publish", location.href).href;
