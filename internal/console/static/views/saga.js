// One instance of a saga: #/saga?saga=shop.Order&key=A-17, with the name that admin.Sagas gives.

import { h } from '../dom.js';

export const saga = () => ({ element: h('div'), update() {} });
