// The workloads of ../harness for BullMQ. Prints one JSON line.
// Usage: node bench.mjs [host:port] [workers] [workloads] [backlog] [paced messages]
import assert from 'node:assert';
import { setTimeout as sleep } from 'node:timers/promises';
import { Queue, Worker } from 'bullmq';
import Redis from 'ioredis';

const [addr = '127.0.0.1:7100', workers = '1', names = 'throughput,latency,memory', backlog = '10000', paced = '1000'] = process.argv.slice(2);
const [host, port] = addr.split(':');
const connection = { host, port: +port, maxRetriesPerRequest: null, enableAutoPipelining: !!process.env.AUTOPIPE };
const admin = new Redis({ host, port: +port });
assert.equal(await admin.dbsize(), 0, 'need an empty Redis');
const m = {};
const body = (i) => String(i).padEnd(254); // 256 bytes as JSON
const info = async (...keys) => {
  const text = await admin.info();
  return keys.reduce((sum, k) => sum + +text.match(new RegExp(`^${k}:(.*)`, 'm'))[1], 0);
};
const fill = (q, n) => Promise.all(Array.from({ length: 64 }, async (_, w) => {
  for (let i = w; i < n; i += 64) await q.add('t', body(i));
}));

async function memory(q) {
  await fill(q, +backlog);
  assert.equal(await depth(q), +backlog);
  const [[, full], , [, empty]] = await admin.multi().info('memory').flushdb('SYNC').info('memory').exec();
  const used = (text) => +text.match(/^used_memory:(.*)/m)[1];
  m['bytes/msg'] = (used(full) - used(empty)) / +backlog;
}

async function measure(name, n, f) {
  const s0 = await info('used_cpu_sys', 'used_cpu_user'), c0 = process.cpuUsage(), t0 = performance.now();
  await f();
  if (name !== 'paced') m[`${name}/s`] = (n * 1e3) / (performance.now() - t0);
  const c = process.cpuUsage(c0);
  m[`${name}.client_us`] = (c.user + c.system) / n;
  m[`${name}.server_us`] = (((await info('used_cpu_sys', 'used_cpu_user')) - s0) * 1e6) / n;
}

const depth = (q) => q.getJobCountByTypes('waiting', 'active', 'failed');

// consume checks that each of n messages is handled once and then acknowledged.
function consume(q, n, fn) {
  const seen = new Set();
  let calls = 0, resolve;
  const all = new Promise((r) => (resolve = r));
  const ws = Array.from({ length: +workers }, () => new Worker(q.name, async (job) => {
    calls++;
    if (seen.add(parseInt(job.data)).size === n) resolve();
    await fn?.(job.data);
  }, { connection, concurrency: 64 / +workers }));
  return {
    done: async () => { await all; while (await depth(q)) await sleep(1); },
    stop: async () => { await Promise.all(ws.map((w) => w.close())); assert.equal(calls, n); },
  };
}

async function throughput(qin, qout, n = +backlog) {
  await measure('send', n, () => fill(qin, n));
  for (const [name, q, fn] of [['relay', qin, (data) => qout.add('t', data)], ['drain', qout]]) {
    assert.equal(await depth(q), n);
    let c;
    await measure(name, n, () => (c = consume(q, n, fn)).done());
    await c.stop();
  }
}

async function latency(q) {
  const n = +paced, sent = [], took = [], adds = [];
  const c = consume(q, n, (data) => took.push(performance.now() - sent[parseInt(data)]));
  await sleep(300);
  await measure('paced', n, async () => {
    for (let i = 0, start = performance.now(); i < n; i++) {
      const wait = start + 2 * i - performance.now();
      if (wait > 0) await sleep(wait);
      sent[i] = performance.now();
      adds.push(q.add('t', body(i)));
    }
    await Promise.all([...adds, c.done()]);
  });
  await c.stop();
  took.sort((a, b) => a - b);
  m.p50_us = took[Math.floor(n / 2)] * 1e3;
  m.p99_us = took[Math.floor((n * 99) / 100)] * 1e3;
}

async function run(workload) {
  const options = { connection, defaultJobOptions: { removeOnComplete: true }, streams: { events: { maxLen: 100 } } };
  const queues = ['in', 'out'].map((name) => new Queue(name, options));
  await Promise.all(queues.map((q) => q.waitUntilReady()));
  await workload(...queues);
  await Promise.all(queues.map((q) => q.close()));
  await admin.flushdb();
}

await run((a, b) => throughput(a, b, Math.ceil(backlog / 3))); // warm the JIT
for (const k in m) delete m[k];
for (const name of names.split(',')) await run({ throughput, latency, memory }[name]);
console.log(JSON.stringify({ system: `bullmq-${workers}x${64 / workers}${process.env.AUTOPIPE ? '-autopipe' : ''}`, metrics: m }));
admin.disconnect();
