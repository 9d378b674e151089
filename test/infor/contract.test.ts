import { destinationContract } from '../destinations/contract.js';
import { lakePlace, ROUTES } from '../destinations/infor-places.js';

destinationContract('Batch Ingestion', {
  place: () => lakePlace(ROUTES.batch),
  network: { http: true, commit: /^POST \S+dataobjects/ },
  guardsObjects: true,
  readsBack: true,
});

destinationContract('Streaming Ingestion', {
  place: () => lakePlace(ROUTES.streaming),
  // The first byte of a WebSocket text frame.
  network: { http: false, commit: /^\x81/ },
  guardsObjects: true,
  readsBack: true,
});

destinationContract('The ION Messaging Service', {
  place: () => lakePlace(ROUTES.messaging),
  network: { http: true, commit: /^POST \S+multipartMessage/ },
  guardsObjects: true,
  readsBack: false,
});
