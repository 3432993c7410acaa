//! `kill -9` loses no call, however soon after the call it comes.

use futures_util::future::join_all;

use super::*;

on_both_engines!(each_call_is_charged_once_or_estimated);

async fn each_call_is_charged_once_or_estimated(engine: Engine) {
    let mock = mock().await;
    let mut setup = Setup::new(&(config(&mock, "") + &engine.block()));
    let (mut ended, mut open) = (0, 0);
    // The first kill comes before the ledger has a file, and the others between two flushes.
    for (flushed, recent) in [(0, 1), (5, 40), (1, 0)] {
        let gateway = setup.start().await;
        let hanging = async || {
            mock.once(Turn::text("Begun and never ended").at(Point::AfterOutput, Fault::Hang));
            gateway.chat_stream("m", "Hi").bearer("secret-of-ann").open().await
        };
        let gate = Gate::default();
        mock.once(Turn::text("Late.").usage(Usage::new(100, 100)).held(Point::Head, &gate));
        let (seen, late) = (mock.count(), ask(&gateway, "ann").spawn());
        mock.wait_for_requests(seen + 1).await;
        let _early = hanging().await;
        if flushed > 0 {
            serve(&gateway, "ann", flushed).await;
            on_disk(&gateway.setup, (ended + open + flushed) as u64).await;
        }
        gate.open();
        late.await.unwrap().answer();
        join_all((0..recent).map(|_| serve(&gateway, "ann", 1))).await;
        let _last = hanging().await;
        setup = kill(gateway).await;
        (ended, open) = (ended + flushed + recent + 1, open + 2);
    }

    assert_eq!(mock.count(), ended + open);
    for rows in join_all([(); 3].map(|()| setup.usage("key"))).await {
        let counts =
            ["requests", "estimated_requests", "output_tokens"].map(|it| rows[0][it].clone());
        assert_eq!(counts, [ended + open, open, ended * 100].map(|count| json!(count)));
    }
    let setup = setup.start().await.stop().await;
    assert_eq!(setup.usage("key").await[0]["requests"], ended + open);
    assert_eq!(std::fs::read_dir(setup.data_dir().join("ledger-journal")).unwrap().count(), 0);
}
