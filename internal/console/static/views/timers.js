import { h } from '../dom.js';

export const timers = () => ({ element: h('div'), update() {} });
