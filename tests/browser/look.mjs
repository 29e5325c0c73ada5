// node look.mjs CHROMIUM URL PICTURE [NOW_MS]: opens a page, saves a picture, and prints what happened as JSON.
import { chromium } from "playwright-core";

const [executablePath, url, path, now] = process.argv.slice(2);
const quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"];
const browser = await chromium.launch({ executablePath, args: quiet });
const page = await browser.newPage({ viewport: { width: 1500, height: 700 } });
const seen = { errors: [], requests: [] };
page.on("pageerror", (error) => seen.errors.push(error.message));
page.on("request", (request) => seen.requests.push(request.url()));
if (now) await page.clock.setFixedTime(Number(now));
await page.goto(url);
await page.waitForTimeout(1500); // graphs are drawn after the load event
await page.screenshot({ path, fullPage: true });
seen.text = await page.innerText("body");
seen.links = await page.$$eval("a", (links) => links.map((link) => link.href));
seen.panels = await page.locator(".panel").count();
console.log(JSON.stringify(seen));
await browser.close();
